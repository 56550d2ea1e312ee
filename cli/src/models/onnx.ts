import { ALL_DTYPES, type DType, type HostArray } from '@sinter/core';
import { explain, register, warmup } from '@sinter/onnxruntime';
import type * as OnnxRuntime from 'onnxruntime-node';
import type { InputSpec, Model, NamedArray, Placement, Run } from './model.js';

type Session = OnnxRuntime.InferenceSession;

function specOf(value: OnnxRuntime.InferenceSession.ValueMetadata): InputSpec {
  if (!value.isTensor) return { name: value.name, dtype: 'sequence or map' };
  const shape = value.shape.map((size) => (typeof size === 'number' && size < 0 ? '' : size));
  return { name: value.name, dtype: value.type, shape };
}

export async function openOnnx(path: string, host: unknown): Promise<Model> {
  const ort = host as typeof OnnxRuntime;
  register(ort);
  // What ONNX Runtime would log of a failure, it also throws.
  const open = (provider: string): Promise<Session> =>
    ort.InferenceSession.create(path, { executionProviders: [provider], logSeverityLevel: 4 });
  const session = await open('sinter');
  // The stock binding cannot return some types, and ends the process for others.
  const outputs = session.outputMetadata.map(specOf).filter(({ dtype }) => ALL_DTYPES.includes(dtype as DType));
  if (outputs.length === 0) throw new Error('none of its outputs is a tensor of numbers');
  const fetches = outputs.map(({ name }) => name);

  const feedsOf = (inputs: readonly NamedArray[]): Record<string, OnnxRuntime.Tensor> =>
    Object.fromEntries(
      inputs.map(({ name, dtype, data, shape }) => [
        name,
        new ort.Tensor(dtype as 'float32', data as Float32Array, shape),
      ]),
    );

  function runOn(chosen: Session): Run {
    return async (inputs) => {
      const results = await chosen.run(feedsOf(inputs), fetches);
      return fetches.map((name) => {
        const { type, dims, data } = results[name];
        // Where there is a Float16Array, ONNX Runtime may give one.
        const view = data as HostArray;
        const stored = type === 'float16' ? new Uint16Array(view.buffer, view.byteOffset, view.length) : view;
        return { name, dtype: type as DType, shape: dims, data: stored };
      });
    };
  }

  function claims(): Placement {
    const { nodes, steps } = explain(session);
    const onHost = nodes.flatMap(({ provider, ...node }) => (provider === 'cpu' ? [node] : []));
    return { steps, onHost, notes: [`Sinter runs ${nodes.length - onHost.length} of ${nodes.length} nodes.`] };
  }

  return {
    inputs: session.inputMetadata.map(specOf),
    baseline: "ONNX Runtime's CPU provider",
    run: runOn(session),
    warmup: (inputs) => warmup(session, feedsOf(inputs)),
    claims,
    explain: (inputs) => runOn(session)(inputs).then(claims),
    async runChecked(inputs) {
      const checked = await open('sinter');
      return runOn(checked)(inputs).finally(() => checked.release());
    },
    cure: 'the provider option keepFloat32',
    async openBaseline() {
      await session.release();
      return runOn(await open('cpu'));
    },
  };
}
