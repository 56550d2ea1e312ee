import { type Graph, rewrite } from '../graph.js';
import { logSumExpBeside } from '../primitives/attention.js';
import { hasFewQueries } from '../primitives/few-queries.js';
import { reshape } from '../primitives/views.js';
import { Value } from '../value.js';

const behindPermutations = (value: Value): Value =>
  value.op.kind === 'reshape' || value.op.kind === 'transpose' ? behindPermutations(value.inputs[0]) : value;

/** Has attention's forward step write its rows' log-sum-exp, which the gradient would otherwise compute again. */
export function keepStatistics(graph: Graph): Graph {
  const kept = new Map<Value, Value>();
  return rewrite(graph, (value) => {
    const { op, inputs, dims, dtype } = value;
    if (op.kind !== 'attentionGradient') return value;
    const forward = behindPermutations(inputs[3]);
    if (forward.op.kind !== 'attend' || hasFewQueries(forward)) return value;
    const statistics = kept.get(forward) ?? logSumExpBeside(forward);
    kept.set(forward, statistics);
    return new Value(op, [...inputs, reshape(statistics, inputs[0].dims.with(3, 1))], dims, dtype);
  });
}
