import { fail } from 'node:assert';
import { evaluate, ReferenceDevice } from '@sinter/cpu';
import { dataOf, expectClose, graphOf, POSITIVE, randomGraph, runCompiled } from '../../../cpu/src/testing/cases.js';
import * as s from '../index.js';
import { choosePrecision, narrowContractions } from '../passes/precision.js';

export const tensor = (shape: s.Shape, dtype: s.DType = 'float32'): s.Value => s.parameter({ shape, dtype });
export const weight = (shape: s.Shape, dtype: s.DType = 'float32'): s.Value => s.parameter({ shape, dtype }, 'weight');

/** The graph of some outputs, with whatever parameters they need. */
export const graphFor = (...outputs: s.Value[]): s.Graph => ({
  parameters: s.inOrder(outputs).filter(({ op }) => op.kind === 'parameter'),
  outputs,
});

/** Positive floats, so that sums do not cancel. */
export const dataFor = ({ parameters }: s.Graph): s.HostArray[] =>
  dataOf({
    inputs: parameters.map(({ shape, dtype }) => ({ shape, dtype, values: s.isFloat(dtype) ? POSITIVE : undefined })),
  });

/** The ops of a graph in running order, less parameters, literals and reshapes. A contraction lists its epilogue. */
export const opsOf = ({ outputs }: s.Graph): string[] =>
  s
    .inOrder(outputs)
    .filter(({ op }) => !['parameter', 'literal', 'reshape'].includes(op.kind))
    .map(
      (value) =>
        s.describeStep({
          nodes: [{ op: value.op, dims: value.dims, dtype: value.dtype, inputs: [] }],
          parameters: [],
          outputs: [],
        }).ops,
    );

function expectSameResults(
  actual: s.HostArray[],
  graph: s.Graph,
  data: s.HostArray[],
  label: string,
  tolerance?: number,
): void {
  const expected = evaluate(s.inlineCalls(graph), data);
  for (const [i, { dtype }] of graph.outputs.entries())
    expectClose(actual[i], expected[i], dtype, tolerance, `${label}, output ${i}`);
}

/** Both precision passes, with no fusion between them. */
export const applyPrecision = (graph: s.Graph, precision: s.Precision): s.Graph =>
  narrowContractions(choosePrecision(graph, precision));

type Pass = (graph: s.Graph) => s.Graph;

/** Applies a pass, and checks that the types and the results are those of the graph that it started from. */
export function checked(
  pass: Pass,
  graph: s.Graph,
  { tolerance = undefined as number | undefined, data = dataFor(graph), label = 'the graph' } = {},
): s.Graph {
  const after = pass(graph);
  const types = ({ outputs }: s.Graph): string => outputs.map(({ dtype, shape }) => dtype + s.show(shape)).join();
  if (types(after) !== types(graph)) fail(`${label} gave ${types(graph)}, and now gives ${types(after)}`);
  expectSameResults(evaluate(after, data), graph, data, label, tolerance);
  return after;
}

/** The ops that some outputs take after a checked pass. */
export const opsAfter = (pass: Pass, ...outputs: s.Value[]): string[] => opsOf(checked(pass, graphFor(...outputs)));

/** `RANDOM_GRAPHS` asks for a longer search than the usual one. */
export const seeds = (usual: number): number[] => s.axesUpTo(Number(process.env.RANDOM_GRAPHS ?? usual));

export function checkOnRandomGraphs(pass: Pass): void {
  for (const seed of seeds(100)) {
    const testCase = randomGraph(seed);
    checked(pass, graphOf(testCase), { data: dataOf(testCase, seed), label: testCase.name });
  }
}

/** Fails unless a step has the form that a device may count on, since the reference device would run any form. */
export function checkStep({ body }: s.Step, label: string): void {
  const { parameters, outputs } = s.inflate(body);
  const values = s.traverse(outputs);
  const reject = (problem: string): never => fail(`${label}: ${problem} in ${JSON.stringify(s.describeStep(body))}`);
  if (values.some(({ size }) => size === 0)) reject('an empty value');
  if (s.rowsOf({ parameters, outputs }) && !values.some(({ op }) => s.standsAlone(op))) return;
  const swept = values.find(({ op }) => op.kind === 'reduce')?.inputs[0].size;
  const results = outputs.slice(outputs.findIndex(({ size }) => size !== swept));
  if (results.length === 0 || results.some(({ size }) => size !== results[0].size)) reject('outputs of several sizes');
  const alone = values.filter(({ op }) => s.standsAlone(op));
  const mayBeJoined = alone.length === 1 && s.isContraction(alone[0].op) && outputs.length === 1;
  if (alone.length > 0 && !mayBeJoined && values.length !== parameters.length + 1) reject('a fused library call');
  const reductions = values.filter(({ op }) => op.kind === 'reduce');
  const forms = reductions.map(({ op, inputs }) => `${inputs[0].shape} ${(op as s.OpOf<'reduce'>).axes}`);
  if (new Set(forms).size > 1) reject('reductions of several forms');
  const moved = values.flatMap(({ op, inputs, size }) =>
    inputs.filter((input) => input.size !== size || !['elementwise', 'cast', 'reshape', 'broadcast'].includes(op.kind)),
  );
  if (s.traverse(moved).some(({ op }) => op.kind === 'reduce')) reject('a reduction that is read at other positions');
}

/** Compiles some outputs, checks the program's form and results, and gives the ops of each step. */
export function stepsOf(...outputs: s.Value[]): string[] {
  const graph = graphFor(...outputs);
  const data = dataFor(graph);
  expectSameResults(runCompiled(new ReferenceDevice(), graph, data), graph, data, 'the program');
  const { steps } = s.complete(s.compileGraph(graph, 'fp32')).main.program;
  for (const step of steps) checkStep(step, 'the program');
  return steps.map(({ body }) => s.describeStep(body).ops);
}
