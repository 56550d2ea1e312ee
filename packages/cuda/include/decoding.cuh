// The parts of attention for a few queries. A group of neighbouring threads shares a key, eight elements each.

template <int Group>
FN float group_sum(float x) {
#pragma unroll
  for (int apart = Group / 2; apart > 0; apart /= 2) x += exchange(x, apart);
  return x;
}

// What is taken off scores before they are exponentiated. While all are −∞, taking off the highest would give NaN.
FN float shift_for(float top) { return top == -INFINITE ? 0 : top; }

// One element of attention over some of the keys, before it is divided by the total.
struct Partial {
  float top, total, mixed;
};

// The same over all the keys of `Count` parts, with the score of a sink, or −∞.
template <int Count, class Part>
FN Partial merge_partials(Part part, float sink) {
  Partial parts[Count], whole = {sink, 0, 0};
#pragma unroll
  for (int i = 0; i < Count; ++i) parts[i] = part(i), whole.top = fmaxf(whole.top, parts[i].top);
  const float shift = shift_for(whole.top);
  whole.total = quick_exp(sink - shift);
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const float share = quick_exp(parts[i].top - shift);
    whole.total += share * parts[i].total;
    whole.mixed += share * parts[i].mixed;
  }
  return whole;
}

// A query's running softmax. All the groups of a warp have the same `top`.
template <int Group>
struct RunningSoftmax {
  float top = -INFINITE, total = 0, mixed[8] = {};

  // Takes in a group's scores, and leaves their weights in their place.
  template <int Turns>
  __device__ void weigh(float (&scores)[Turns]) {
    float highest = top;
#pragma unroll
    for (int turn = 0; turn < Turns; ++turn) highest = fmaxf(highest, scores[turn]);
#pragma unroll
    for (int apart = Group; apart < 32; apart *= 2) highest = fmaxf(highest, exchange(highest, apart));
    const float shift = shift_for(highest), fade = quick_exp(top - shift);
    top = highest;
    total *= fade;
#pragma unroll
    for (int i = 0; i < 8; ++i) mixed[i] *= fade;
#pragma unroll
    for (int turn = 0; turn < Turns; ++turn) total += scores[turn] = quick_exp(scores[turn] - shift);
  }

  // Gives every group of the warp the sums of all.
  __device__ void join() {
#pragma unroll
    for (int apart = Group; apart < 32; apart *= 2) {
      total += exchange(total, apart);
#pragma unroll
      for (int i = 0; i < 8; ++i) mixed[i] += exchange(mixed[i], apart);
    }
  }
};
