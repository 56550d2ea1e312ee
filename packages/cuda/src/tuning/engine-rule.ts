import { ALGORITHM_MODES, type Coroutine, type EnginePolicy, type Op, SinterError } from '@sinter/core';
import type { CandidateSpec, Family } from '../candidates/candidate.js';

/** What the settings of a program, and of the op itself, allow for one step. It is part of the choice's key. */
export interface EngineRule extends Omit<EnginePolicy, 'algorithm'> {
  /** Whether candidates may be timed. */
  readonly timed: boolean;
  /** The name of the engine that must run it, or the start of that name. */
  readonly engine: string | undefined;
}

const DIRECTIONS = { conv: 'forward', convData: 'dataGradient', convFilter: 'filterGradient' } as const;

export function ruleFor(op: Op, policy: EnginePolicy): EngineRule {
  const convolution = op.kind === 'conv' || op.kind === 'convData' || op.kind === 'convFilter' ? op : undefined;
  const { algorithm, workspaceLimit, deterministic, cudnn } = convolution ? { ...policy, ...convolution } : policy;
  const wish =
    typeof algorithm === 'string' ? algorithm : ((convolution && algorithm[DIRECTIONS[convolution.kind]]) ?? 'fastest');
  // An LSTM that reaches the device has no other candidate than cuDNN's, whatever its workspace.
  const limit = op.kind === 'lstm' ? Infinity : wish === 'no-workspace' ? 0 : workspaceLimit;
  return {
    timed: wish !== 'heuristic' && !deterministic,
    engine: ALGORITHM_MODES.some((mode) => mode === wish) ? undefined : wish,
    workspaceLimit: limit,
    deterministic,
    cudnn: cudnn || op.kind === 'lstm',
  };
}

/** `cuDNN eng1` is the start of `cuDNN eng1_k2=0`, and not of `cuDNN eng12`. */
function startsWithWords(name: string, start: string): boolean {
  return name.toLowerCase().startsWith(start.toLowerCase()) && !/[a-z\d]/i.test(name.charAt(start.length));
}

/** The families, with only the specs that the rule allows. */
export function allowedBy(rule: EngineRule, families: readonly Family[]): Family[] {
  const { engine, deterministic, workspaceLimit } = rule;
  const isAllowed = ({ name, notes = [] }: CandidateSpec): boolean =>
    (engine === undefined || startsWithWords(name, engine)) && !(deterministic && notes.includes('nondeterministic'));
  const withinLimit = (spec: CandidateSpec): CandidateSpec => ({
    ...spec,
    *build() {
      const candidate = yield* spec.build();
      return candidate?.call && candidate.scratch - (candidate.staged ?? 0) > workspaceLimit ? undefined : candidate;
    },
  });
  return families.map((family) => ({
    ...family,
    *specs() {
      return (yield* family.specs()).filter(isAllowed).map(withinLimit);
    },
  }));
}

/** The error for a step that nothing allowed can run. It lists the engines that could be named instead. */
export function* noEngineError(rule: EngineRule, families: readonly Family[]): Coroutine<SinterError> {
  if (rule.engine === undefined) return new SinterError('UNSUPPORTED', 'no engine can run this step');
  const names: string[] = [];
  for (const family of allowedBy({ ...rule, engine: undefined }, families)) {
    for (const { name } of (yield* family.specs()).slice(0, 4)) names.push(`'${name}'`);
  }
  const problem = `algorithm names the engine '${rule.engine}', which cannot run this step under the other settings`;
  return new SinterError('INVALID_SETTING', `${problem}. Among those available are ${names.join(', ')}.`);
}
