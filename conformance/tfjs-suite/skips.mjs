/**
 * The specs that Sinter does not pass, by full name, each with its reason. There may be ten at most.
 * @type {Readonly<Record<string, string>>}
 */
export const SKIPS = {
  'depthwiseConv2d gradients sinter {} throws error on dilations > 1':
    'it expects the gradient of a dilated convolution to be missing, and Sinter has it',
};
