// Some node tests hold NumPy's random draws, which no provider repeats.

import { Tensor } from 'onnxruntime-node';

/** @param {Tensor} like @param {(index: number) => number} elementAt */
const filled = ({ type, data, dims }, elementAt) =>
  new Tensor(
    type,
    data.map((_, i) => elementAt(i)),
    dims,
  );

/**
 * For such a test, a function that tells from a provider's outputs what it drew, and gives the right outputs for that.
 * @param {string} name
 * @param {Record<string, Tensor>} feeds
 * @param {Record<string, Tensor>} expected
 * @returns {((outputs: Record<string, Tensor>) => Record<string, Tensor>) | undefined}
 */
export function redrawingOf(name, feeds, expected) {
  const [[first, y], second] = Object.entries(expected);
  const isSet = (outputs, i) => Number(outputs[first].data[i] !== 0);
  if (name.startsWith('test_bernoulli')) return (outputs) => ({ [first]: filled(y, (i) => isSet(outputs, i)) });
  if (!name.startsWith('test_training_dropout') || name.includes('zero_ratio')) return undefined;
  const [x, ratio] = Object.values(feeds).map(({ data }) => data);
  return (outputs) => ({
    [first]: filled(y, (i) => (isSet(outputs, i) * x[i]) / (1 - ratio[0])),
    ...(second && { [second[0]]: filled(second[1], (i) => isSet(outputs, i)) }),
  });
}
