import { DEFAULT_POLICY, parameter, transpose, type Value } from '@sinter/core';
import type { Call, GraphPrograms, Runtime, Settings, TracedGraph } from '@sinter/runtime';

/** Transposes float32 matrices of any size with one program, which is compiled with the event loop free. */
export class Transposes {
  private readonly programs: GraphPrograms<TracedGraph>;

  constructor(private readonly runtime: Runtime) {
    this.programs = runtime.newPrograms('The transposing of weights', DEFAULT_POLICY);
  }

  /** A new held value, which is charged to `session`. */
  async of(matrix: Value, session: Settings): Promise<Value> {
    const { runtime, programs } = this;
    const { shape, dtype } = matrix;
    const call: Call<TracedGraph> = {
      // Each is transposed once, so no shape is hot.
      key: `${matrix.serial}`,
      numbers: shape,
      isOpen: true,
      *trace(pattern) {
        yield;
        const dims = shape.map((size, axis) => (pattern ? pattern.expect(pattern.variable(`s${axis}`, 1)) : size));
        const given = parameter({ dims, dtype });
        return { graph: { parameters: [given], outputs: [transpose(given, [1, 0])] }, updates: [] };
      },
    };
    await programs.prepare(call);
    const [result] = runtime.limited(session, () =>
      programs.run(call, programs.obtain(call), runtime.resolve([matrix])),
    );
    return runtime.wrap({ shape: shape.toReversed(), dtype }, result);
  }

  dispose(): void {
    this.programs.dispose();
  }
}
