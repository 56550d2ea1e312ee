const FRACTIONAL_LENGTH =
  "the specification divides by the resized tensor's length, as the CPU provider does, and the test by that length " +
  'before it is rounded down';

/**
 * The tests whose expected result Sinter does not give, each with the reason why the specification sides with Sinter.
 * There may be ten at most.
 * @type {Readonly<Record<string, string>>}
 */
export const SKIPS = {
  test_resize_downsample_scales_cubic_align_corners: FRACTIONAL_LENGTH,
  test_resize_downsample_scales_linear_align_corners: FRACTIONAL_LENGTH,
};
