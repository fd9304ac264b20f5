#include "runtime/simulation/sharing_costs.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "runtime/base/clock.h"
#include "runtime/base/sharing.h"
#include "runtime/fiber/arena_scheduler.h"
#include "runtime/fiber/machine.h"
#include "runtime/fiber/simulator.h"
#include "runtime/simulation/simulation.h"
#include "runtime/value/memory.h"

namespace mlrt::internal {
namespace {

constexpr int kHopsPerSample = 64;
// On a crowded machine a hop can take a time slice, so a relay has two limits.
constexpr size_t kMostSamples = 101;
constexpr int64_t kLongestRelayNanos = 30'000'000;

int64_t Median(std::vector<int64_t> samples) {
  const auto middle = samples.begin() + std::ssize(samples) / 2;
  std::ranges::nth_element(samples, middle);
  return *middle;
}

// The first and the last of the process's CPUs, for the two threads of a
// measurement. Left alone, threads that take turns may well share one.
class CpuPair {
 public:
  CpuPair() {
    cpu_set_t allowed = {};
    sched_getaffinity(0, sizeof(allowed), &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) cpus_.push_back(cpu);
    }
  }

  std::thread OnFirst(std::function<void()> task) const {
    return StartOn(0, std::move(task));
  }
  std::thread OnLast(std::function<void()> task) const {
    return StartOn(cpus_.size() - 1, std::move(task));
  }

 private:
  // Where the system refuses, the thread runs on any.
  std::thread StartOn(size_t index, std::function<void()> task) const {
    cpu_set_t only = {};
    if (index < cpus_.size()) CPU_SET(cpus_[index], &only);
    return std::thread([only, task = std::move(task)] {
      sched_setaffinity(0, sizeof(only), &only);
      task();
    });
  }

  std::vector<int> cpus_;
};

// A turn that goes round, and the time that it takes for each hop.
class Relay {
 public:
  // Waits until the count of hops is no longer `seen`. Returns whether it goes
  // on.
  bool AwaitHop(int64_t seen) {
    constexpr int kSpinsPerYield = 4096;
    Simulator* const simulator = Simulator::Current();
    int64_t hops = 0;
    for (int spins = 1; (hops = hops_.load()) == seen; ++spins) {
      if (simulator != nullptr) {
        simulator->AwaitWrite({&hops_}, kNever);
      } else if (spins % kSpinsPerYield == 0) {
        std::this_thread::yield();
      }
    }
    return hops != kOver;
  }

  // For the thread whose turn it is, with the number of its hop. Returns
  // whether the relay goes on.
  bool Hop(int64_t number) {
    CatchUp();
    const bool goes_on = number % kHopsPerSample != 1 || Sample();
    hops_.exchange(goes_on ? number : kOver);
    return goes_on;
  }
  bool is_over() const { return hops_.load() == kOver; }

  int64_t nanos_per_hop() const { return Median(samples_) / kHopsPerSample; }

 private:
  static constexpr int64_t kOver = -1;

  bool Sample() {
    Simulator* const simulator = Simulator::Current();
    const int64_t now = simulator != nullptr ? simulator->Now() : SteadyNow();
    if (!began_at_) {
      began_at_ = now;
    } else {
      samples_.push_back(now - sampled_at_);
    }
    sampled_at_ = now;
    return samples_.size() < kMostSamples &&
           now - *began_at_ < kLongestRelayNanos;
  }

  alignas(2 * kAlignment) Atomic<int64_t> hops_ = 0;
  alignas(2 * kAlignment) std::optional<int64_t> began_at_;
  int64_t sampled_at_ = 0;
  std::vector<int64_t> samples_;
};

// Two threads take turns. A hop is two fetches of a line: to see it, and to
// write it.
int64_t NanosPerTurn(const CpuPair& cpus, bool takes_lock) {
  Relay relay;
  alignas(2 * kAlignment) Mutex mutex;
  const auto play = [&](int64_t hop) {
    for (; hop == 1 || relay.AwaitHop(hop - 2); hop += 2) {
      if (takes_lock) {
        const MutexLock lock(mutex);
      }
      if (!relay.Hop(hop)) return;
    }
  };
  std::thread other = cpus.OnLast([&] { play(2); });
  play(1);
  other.join();
  return relay.nanos_per_hop();
}

// Three fibers on two threads. Each wakes the next and keeps its thread until
// that one runs, so each goes on with the other thread every time.
class Ring final : Task {
 public:
  int64_t NanosPerHop(Scheduler& scheduler) {
    MemoryBudget* const budget = MemoryBudget::Open(INT64_MAX);
    FiberGroup group(scheduler, budget);
    std::vector<Fiber*> fibers;
    for (int i = 0; i < kFibers; ++i) {
      Fiber* const fiber = fibers.emplace_back(group.NewFiber(*this).value());
      fiber->owner = i > 0 ? fibers[i - 1] : nullptr;
    }
    scheduler.Drive(*fibers.back());
    budget->Close();
    return relay_.nanos_per_hop();
  }

 private:
  static constexpr int kFibers = 3;

  void RunOn(Fiber& fiber) override {
    // About what an iteration touches of its stack and frame.
    std::array<volatile char, 2048> state = {};
    if (fiber.owner != nullptr)
      fiber.RunInline(*static_cast<Fiber*>(fiber.owner));
    const int place = num_started_++;
    if (place == kFibers - 1) turns_[place].Set();
    for (int64_t hop = (place + 1) % kFibers + 1;; hop += kFibers) {
      fiber.Wait(turns_[place]);
      turns_[place].Reset();
      for (size_t i = 0; i < state.size(); i += kAlignment) state[i] = 1;
      const bool goes_on = !relay_.is_over() && relay_.Hop(hop);
      turns_[(place + 1) % kFibers].Set();
      if (!goes_on) return;
      relay_.AwaitHop(hop);
    }
  }

  Relay relay_;
  std::array<Event, kFibers> turns_;
  int num_started_ = 0;
};

void MeasureHandOver(const CpuPair& cpus, SharingCosts& costs) {
  costs.hand_over = Ring().NanosPerHop(
      *NewArenaScheduler(2, [cpus](std::function<void()> task) {
        cpus.OnLast(std::move(task)).detach();
      }));
  costs.hand_over_rest = 0;
  Simulation simulation(costs);
  int64_t simulated = 0;
  simulation.Run([&] {
    simulated = Ring().NanosPerHop(*NewArenaScheduler(2, simulation.enqueue()));
  });
  costs.hand_over_rest = std::max<int64_t>(costs.hand_over - simulated, 0);
}

// Returns the nanoseconds of the call, and those until the sleeper runs.
std::pair<int64_t, int64_t> NanosPerWake(const CpuPair& cpus) {
  constexpr int kSamples = 21;
  constexpr int64_t kSleepNanos = 500'000;
  absl::Mutex mutex;
  absl::CondVar bell;
  int num_rung = 0;
  std::atomic<int64_t> woke_at = 0;
  std::thread sleeper = cpus.OnLast([&] {
    absl::MutexLock lock(mutex);
    for (int heard = 0; heard < kSamples; ++heard) {
      while (num_rung == heard) bell.Wait(&mutex);
      woke_at = SteadyNow();
    }
  });
  std::vector<int64_t> calls;
  std::vector<int64_t> delays;
  for (int i = 0; i < kSamples; ++i) {
    // This thread keeps its core, as one that offers work does.
    for (const int64_t end = SteadyNow() + kSleepNanos; SteadyNow() < end;) {
    }
    {
      absl::MutexLock lock(mutex);
      ++num_rung;
    }
    const int64_t began = SteadyNow();
    bell.Signal();
    calls.push_back(SteadyNow() - began);
    while (woke_at == 0) std::this_thread::yield();
    delays.push_back(std::max<int64_t>(woke_at.exchange(0) - began, 0));
  }
  sleeper.join();
  return {Median(calls), Median(delays)};
}

}  // namespace

std::optional<SharingCosts> SharingCosts::Measure() {
  if (ThisMachine().cpus < 2) return std::nullopt;
  SharingCosts costs;
  // Other data and conflicts between sets take the rest.
  costs.own_cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE) * 3 / 4;
  const CpuPair cpus;
  const auto measure = [&] {
    const int64_t turn = NanosPerTurn(cpus, /*takes_lock=*/false);
    costs.line = turn / 2;
    costs.lock =
        std::max(NanosPerTurn(cpus, /*takes_lock=*/true) - turn, costs.line);
    std::tie(costs.wake_call, costs.wake_up) = NanosPerWake(cpus);
    MeasureHandOver(cpus, costs);
  };
  cpus.OnFirst(measure).join();
  return costs;
}

}  // namespace mlrt::internal
