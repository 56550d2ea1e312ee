import { setTimeout } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { advanceBackground, Background, finishBackground } from './background.js';
import { complete, immediately, together, within } from './coroutine.js';
import { SharedWork } from './shared-work.js';

/** Another thread's work, which takes that long. */
function lasting(milliseconds) {
  const dueAt = performance.now() + milliseconds;
  return {
    get done() {
      return performance.now() >= dueAt;
    },
    wait() {
      while (!this.done);
    },
    whenDone(listener) {
      setTimeout(Math.max(0, dueAt - performance.now()) + 2).then(listener);
    },
    hurry: vi.fn(),
  };
}

/** Waits for each in turn, and logs its progress. */
function* waiting(name, log, ...pendings) {
  try {
    for (const [i, pending] of pendings.entries()) {
      yield pending;
      log.push(`${name}${i}`);
    }
    return name;
  } finally {
    log.push(`${name} ended`);
  }
}

function* failing() {
  yield;
  throw new Error('failed');
}

function* spinning(stretches) {
  for (let i = 0; i < stretches; i++) {
    lasting(0.2).wait();
    yield;
  }
}

describe.each([
  ['at once', complete],
  ['in the background', (coroutine) => new Background(coroutine).result()],
])('together, %s,', (_, run) => {
  test('goes on with whichever is ready, keeps the order of results, and hurries them all', async () => {
    const [log, slow, quick] = [[], lasting(300), lasting(100)];
    const inner = together([waiting('b', log, quick, lasting(110))]);
    expect(await run(together([waiting('a', log, slow), inner]))).toEqual(['a', ['b']]);
    expect(log).toEqual(['b0', 'b1', 'b ended', 'a0', 'a ended']);
    for (const { hurry } of [slow, quick]) expect(hurry).toHaveBeenCalled();
  });

  test('ends the rest when one throws', async () => {
    const log = [];
    await expect(async () => run(together([waiting('a', log, lasting(1e6)), failing()]))).rejects.toThrow('failed');
    expect(log).toEqual(['a ended']);
  });

  test('can wait for other background work', async () => {
    const [log, other] = [[], new Background(spinning(20))];
    await run(together([waiting('a', log, lasting(5)), waiting('b', log, other)]));
    expect(other.done).toBe(true);
  });
});

test('within surrounds every stretch, and the clean-up', () => {
  let inside = false;
  const seen = [];
  function* work() {
    try {
      for (;;) yield void seen.push(inside);
    } finally {
      seen.push(inside);
    }
  }
  const coroutine = within((stretch) => {
    inside = true;
    const step = stretch();
    inside = false;
    return step;
  }, work());
  for (const _ of [0, 1]) coroutine.next();
  coroutine.return();
  expect(seen).toEqual([true, true, true]);
});

describe('a Background', () => {
  test('lets the event loop turn, whether or not it is awaited', async () => {
    let turns = 0;
    const timer = setInterval(() => turns++);
    await new Background(spinning(300)).result();
    expect(turns).toBeGreaterThan(5);
    const unawaited = new Background(spinning(100));
    await new Promise((resolve) => unawaited.whenDone(resolve));
    clearInterval(timer);
    expect(turns).toBeGreaterThan(12);
  });

  test('hurries what it waits for only once it is awaited', async () => {
    const pending = lasting(100);
    const work = new Background(waiting('a', [], pending));
    work.advance();
    expect(pending.hurry).not.toHaveBeenCalled();
    await work.result();
    expect(pending.hurry).toHaveBeenCalled();
  });

  test('is finished by a synchronous caller while another awaits it', async () => {
    const work = new Background(waiting('a', [], lasting(5), lasting(10)));
    const awaited = work.result();
    expect([work.finish(), await awaited]).toEqual(['a', 'a']);
  });

  test('goes on in a loop that never yields', () => {
    const work = new Background(spinning(30));
    while (!work.done) advanceBackground();
  });

  test.each([
    ['idle', 0, 1 / 48],
    ['half loaded', 0.5, 1 / 8],
    ['a twentieth loaded', 0.05, 1 / 48 + 0.05],
  ])('takes its share of a loop that leaves the device %s', async (_, load, share) => {
    // The module remembers times, which a false clock would leave in the future.
    vi.resetModules();
    const { advanceBackground, Background } = await import('./background.js');
    let [now, worked] = [performance.now(), 0];
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
    function* work() {
      for (; ; now++, worked++) yield;
    }
    const [background, start] = [new Background(work()), now];
    for (; now < start + 10_000; now++) advanceBackground(load);
    background.cancel();
    clock.mockRestore();
    expect(worked / 10_000 / share).toBeCloseTo(1, 0.7);
  });

  test('reports a failure once, and being cancelled never', async () => {
    const [log, onError] = [[], vi.fn()];
    const [failed, cancelled] = [failing(), waiting('a', log, lasting(1e6))].map(
      (each) => new Background(each, onError),
    );
    cancelled.advance();
    const awaited = cancelled.result();
    cancelled.cancel();
    finishBackground();
    await expect(awaited).rejects.toMatchObject({ code: 'DISPOSED' });
    expect(() => failed.finish()).toThrow('failed');
    expect([log, onError.mock.calls.length]).toEqual([['a ended'], 1]);
  });

  test('may cancel itself, and is not entered again by what it calls', () => {
    const log = [];
    function* work() {
      lasting(10).wait();
      advanceBackground();
      background.cancel();
      yield* waiting('a', log, undefined);
    }
    const background = new Background(work());
    background.wait();
    expect(log).toEqual(['a ended']);
  });
});

describe('shared work', () => {
  test('runs once for all who want it meanwhile, even if the first is paused or cancelled', () => {
    const [shared, log] = [new SharedWork(), []];
    const obtain = () => shared.obtain('key', () => waiting('a', log, lasting(2), lasting(4)));
    const [cancelled, paused] = [obtain(), obtain()];
    for (const user of [cancelled, paused]) user.next();
    cancelled.return();
    expect([complete(obtain()), complete(paused)]).toEqual(['a', 'a']);
    expect(log).toEqual(['a0', 'a1', 'a ended']);
  });

  test('ends with its last user, and keeps neither results nor errors', () => {
    const [shared, log] = [new SharedWork(), []];
    const user = shared.obtain('key', () => waiting('a', log, lasting(1e6)));
    user.next();
    user.return();
    expect(log).toEqual(['a ended']);
    expect(() => complete(shared.obtain('key', failing))).toThrow('failed');
    for (const result of [1, 2]) expect(complete(shared.obtain('key', () => immediately(() => result)))).toBe(result);
  });

  test('takes turns, finishing what is ahead whatever comes of it', () => {
    const [shared, log] = [new SharedWork(), []];
    const first = shared.inTurn('key', failing());
    first.next();
    const rest = ['a', 'b'].map((name) => shared.inTurn('key', waiting(name, log, lasting(2), lasting(4))));
    expect(complete(together(rest))).toEqual(['a', 'b']);
    expect(log).toEqual(['a0', 'a1', 'a ended', 'b0', 'b1', 'b ended']);
    expect(() => complete(first)).toThrow('failed');
  });
});
