import type { PeerTime } from '../cases/case.js';
import { UserError } from '../command.js';
import type { Report } from '../report/json.js';
import type { PeerTrace } from '../traffic/peer.js';
import { type PeerSource, WAYS } from './peers.js';

/** Only the card counts: Sinter's libraries may differ between the two runs. */
const cardOf = (device: string): string => device.split(' (')[0];

/** PyTorch's times from an earlier report, for quick rounds of optimising. */
export function savedPeers({ date, machine, cases }: Report, device: string): PeerSource {
  if (cardOf(machine.device) !== cardOf(device)) {
    throw new UserError(`The saved times are from ${cardOf(machine.device)}, but this is ${cardOf(device)}.`);
  }
  return {
    prepare: async () => ({ description: `${machine.peer ?? 'PyTorch'}, as timed in another run at ${date}` }),
    async time(name, way, length) {
      const peers = cases.flatMap(({ peerCase, peers = [] }) => (peerCase === name ? peers : []));
      const ofLanguage = cases.flatMap(({ language }) => language?.peers ?? []);
      const saved: PeerTime | undefined =
        peers.find((peer) => peer.name === WAYS[way] && peer.time) ??
        ofLanguage.find((peer) => peer.name === name && peer.length === length && peer.time);
      return saved?.time ? { time: saved.time, peakBytes: saved.peakBytes } : { missing: 'it was not saved' };
    },
    close() {},
  };
}

/** The CUDA provider's traces from an earlier report, by case. */
export function savedTrafficPeers({ date, cases }: Report): Record<string, PeerTrace> {
  const timed = cases.flatMap(({ name, traffic }) => (traffic?.peer?.trace ? { name, peer: traffic.peer } : []));
  return Object.fromEntries(timed.map(({ name, peer }) => [name, { savedAt: date, ...peer }]));
}
