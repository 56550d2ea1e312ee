#pragma once

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

namespace sinter {

// Runs `work(i)`, which must not throw, for each i below `count` on up to `threads` threads, this one included. Calls
// `done(i)` on this thread, in order, as the items finish.
template <typename Work, typename Done>
void RunInParallel(size_t count, size_t threads, Work work, Done done) {
  std::atomic<size_t> next{0};
  std::vector<std::atomic<bool>> finished(count);
  auto takeOne = [&] {
    size_t i = next++;
    if (i >= count) return false;
    work(i);
    finished[i] = true;
    return true;
  };

  struct Helpers : std::vector<std::thread> {
    void Join() {
      for (auto& thread : *this) thread.join();
      clear();
    }
    ~Helpers() { Join(); }
  } helpers;
  try {
    // Asking is a system call or several, which would take longer than a small copy.
    static const size_t cores = std::thread::hardware_concurrency();
    threads = std::min({threads, count, cores});
    while (helpers.size() + 1 < threads) helpers.emplace_back([&] { while (takeOne()); });
  } catch (const std::system_error&) {
    // The threads that did start, or this one alone, do the work.
  }

  for (size_t reported = 0; reported < count;) {
    if (finished[reported])
      done(reported++);
    else if (!takeOne())
      helpers.Join();
  }
}

}  // namespace sinter
