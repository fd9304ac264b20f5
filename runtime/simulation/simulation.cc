#include "runtime/simulation/simulation.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <deque>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "absl/log/check.h"
#include "runtime/base/clock.h"
#include "runtime/base/thread_slot.h"
#include "runtime/fiber/context.h"
#include "runtime/fiber/fiber_group.h"
#include "runtime/fiber/simulator.h"
#include "runtime/simulation/cache_model.h"
#include "runtime/simulation/line_model.h"
#include "runtime/value/memory.h"

namespace mlrt::internal {
namespace {

// About how long absl::Mutex spins before it sleeps.
constexpr int64_t kLongestLockSpinNanos = 3'000;
// Time that the real thread loses to other processes is no virtual thread's
// work. It is looked for after any stretch as long as the first, and at least
// as often as the second.
constexpr int64_t kShortestPreemptionNanos = 20'000;
constexpr int64_t kAuditNanos = 1'000'000;

uintptr_t LineOf(const void* address) {
  return reinterpret_cast<uintptr_t>(address) / kAlignment;
}

struct VirtualThread {
  int number = 0;
  Context context;
  std::function<void()> task;  // Empty once it has ended.
  int64_t clock = 0;
  int64_t due_at = kNever;  // When it goes on, unless it is woken sooner.

  size_t slot = 0;
  Fiber* fiber = nullptr;  // That it is on.
  bool is_leaving_fiber = false;
  absl::InlinedVector<int64_t, 2> locked_at;  // For each lock that it holds.
  absl::InlinedVector<uintptr_t, 2> watched_lines;
  const void* sleeps_for = nullptr;
  CacheModel cache;
};

struct FiberRecord {
  int64_t ready_at = 0;
  const VirtualThread* last_thread = nullptr;
};

}  // namespace

class Simulation::Machine final : public Simulator {
 public:
  Machine(const SharingCosts& costs, Work work)
      : costs_(costs), measures_(work == Work::kMeasured) {}

  void Run(absl::FunctionRef<void()> main) {
    const size_t own_slot = ThisThreadSlot();
    Install();
    Start(
        [&] {
          if (measures_) Calibrate();
          main();
        },
        present_);
    while (VirtualThread* const next = Earliest(nullptr)) {
      running_ = next;
      present_ = next->clock = std::max(next->clock, next->due_at);
      next->due_at = kNever;
      const VirtualThread* const rival = Earliest(next);
      horizon_ = rival != nullptr ? rival->due_at : kNever;
      SetThisThreadSlot(next->slot);
      next->context.Enter();
      next->slot = ThisThreadSlot();
    }
    for (const VirtualThread& thread : threads_) {
      CHECK(!thread.task) << "a virtual thread waits for a real one";
      present_ = std::max(present_, thread.clock);
    }
    Uninstall();
    SetThisThreadSlot(own_slot);
  }

  void Enqueue(std::function<void()> task) {
    const Pause pause(*this);
    Start(std::move(task), ChargeWake());
  }

  void Spend(int64_t nanos) { running_->clock += nanos; }

  int64_t Now() override {
    // A real thread pays for reading the clock too.
    StopWatch(/*own_nanos=*/0);
    return running_->clock;
  }

  void CatchUp(int64_t slack) override {
    if (!running_->locked_at.empty()) return;
    const Pause pause(*this);
    // A thread that polls must not stop the clock.
    const int64_t now = ++running_->clock;
    // One that has no fiber may be about to ask for work.
    const auto is_late = [&](const VirtualThread& other) {
      return other.due_at < now - (other.fiber != nullptr ? slack : 0);
    };
    if (now > horizon_ && std::ranges::any_of(threads_, is_late)) Suspend(now);
  }

  void AwaitWrite(std::initializer_list<const void*> addresses,
                  int64_t until) override {
    const Pause pause(*this);
    VirtualThread& thread = *running_;
    for (const void* address : addresses)
      ++lines_[thread.watched_lines.emplace_back(LineOf(address))].num_watchers;
    Suspend(until);
    for (const uintptr_t line : thread.watched_lines)
      --lines_[line].num_watchers;
    thread.watched_lines.clear();
  }

  void Sleep(const void* key, int64_t until) override {
    const Pause pause(*this);
    VirtualThread& thread = *running_;
    thread.sleeps_for = key;
    Suspend(until == kNever ? kNever : until + costs_.wake_up);
    thread.sleeps_for = nullptr;
  }

  void Wake(const void* key) override {
    const Pause pause(*this);
    for (VirtualThread& thread : threads_) {
      if (thread.sleeps_for != key) continue;
      thread.sleeps_for = nullptr;
      MakeDue(thread, ChargeWake());
    }
  }

  void OnReady(const Fiber& fiber) override {
    const Pause pause(*this);
    fibers_[&fiber].ready_at = running_->clock;
  }

  void OnSwitch(Fiber* fiber) override {
    VirtualThread& thread = *running_;
    if (thread.is_leaving_fiber) return;
    thread.fiber = fiber;
    if (fiber == nullptr) return CatchUp(0);
    const Pause pause(*this);
    FiberRecord& record = fibers_[fiber];
    thread.clock = std::max(thread.clock, record.ready_at);
    const VirtualThread* const last =
        std::exchange(record.last_thread, &thread);
    if (last == nullptr || last == &thread) return;
    thread.clock += costs_.hand_over_rest;
    ++counts.hand_overs;
  }

  void OnRead(const void* address) override {
    LineModel& line = Line(LineOf(address));
    ++num_lookups_;
    if (line.MayRead(running_->number)) return;
    const Pause pause(*this);
    // Once it is shared, readers are served side by side.
    Fetch(line, /*occupies=*/!line.is_shared());
    line.AddReader(running_->number);
  }

  void OnWrite(const void* address) override {
    LineModel& line = Line(LineOf(address));
    ++num_lookups_;
    if (line.MayWrite(running_->number) && line.num_watchers == 0)
      return line.SetWriter(running_->number);
    const Pause pause(*this);
    if (!line.MayWrite(running_->number)) Fetch(line, /*occupies=*/true);
    line.SetWriter(running_->number);
    if (line.num_watchers == 0) return;
    for (VirtualThread& thread : threads_) {
      if (std::ranges::count(thread.watched_lines, LineOf(address)) > 0)
        MakeDue(thread, running_->clock);
    }
  }

  // Virtual threads share one real cache. So where the others have pushed out
  // what a core of its own would have kept, a scan takes only as long as the
  // quickest recent one of its kind.
  void Scan(std::span<const std::byte> constants, size_t kind,
            absl::FunctionRef<void()> scan) override {
    VirtualThread& thread = *running_;
    StopWatch(pause_nanos_);
    const int64_t began = thread.clock;
    scan();
    const Pause pause(*this);
    const int64_t nanos = thread.clock - began;
    int64_t& least = quickest_scans_.try_emplace(kind, nanos).first->second;
    least = std::min(nanos, least + 1 + least / 512);
    const bool was_near = real_cache_.Scan(constants, costs_.own_cache_bytes);
    if (thread.cache.Scan(constants, costs_.own_cache_bytes) && !was_near)
      thread.clock = began + least;
  }

  void OnLock(const void* lock, bool may_sleep) override {
    const Pause pause(*this);
    VirtualThread& thread = *running_;
    LineModel& line = Line(LineOf(lock));
    const int64_t asked_at = thread.clock;
    thread.clock = line.FirstGap(asked_at, line.last_hold);
    if (may_sleep && thread.clock - asked_at > kLongestLockSpinNanos) {
      thread.clock =
          line.FirstGap(thread.clock + costs_.wake_up, line.last_hold);
      ++counts.wake_ups;
    }
    thread.locked_at.push_back(thread.clock);
    if (!line.MayWrite(thread.number)) thread.clock += costs_.lock;
    const VirtualThread* const last =
        std::exchange(last_holders_[lock], &thread);
    if (last != nullptr && last != &thread) ++counts.locks_shared;
    line.SetWriter(thread.number);
  }

  void OnUnlock(const void* lock) override {
    const Pause pause(*this);
    VirtualThread& thread = *running_;
    LineModel& line = Line(LineOf(lock));
    line.Occupy(thread.locked_at.back(), thread.clock, present_);
    line.last_hold = thread.clock - thread.locked_at.back();
    thread.locked_at.pop_back();
  }

  Counts counts;

 private:
  // While it lives, the time that passes is the simulation's own.
  class Pause {
   public:
    explicit Pause(Machine& machine) : machine_(machine) {
      machine_.StopWatch(machine_.pause_nanos_);
    }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { machine_.StartWatch(); }

   private:
    Machine& machine_;
  };

  void StartWatch() {
    if (!measures_) return;
    const int64_t paused_at = std::exchange(watch_started_at_, SteadyNow());
    // What was lost in the pause must not be taken off later work.
    if (watch_started_at_ - paused_at > kShortestPreemptionNanos)
      NanosPreempted();
  }
  // Charges the running thread for its work since the watch was started, and
  // starts it again.
  void StopWatch(double own_nanos) {
    if (!measures_) return;
    const int64_t now = SteadyNow();
    int64_t elapsed = now - std::exchange(watch_started_at_, now);
    if (elapsed > kShortestPreemptionNanos || now - audited_at_ > kAuditNanos)
      elapsed -= NanosPreempted();
    own_nanos +=
        lookup_nanos_ * static_cast<double>(std::exchange(num_lookups_, 0));
    running_->clock +=
        std::max<int64_t>(elapsed - static_cast<int64_t>(own_nanos), 0);
  }

  // For how long other processes have had the core since the last call. That
  // takes a system call, so it restarts the watch.
  int64_t NanosPreempted() {
    timespec time = {};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    audited_at_ = watch_started_at_ = SteadyNow();
    const int64_t lag =
        audited_at_ - (time.tv_sec * 1'000'000'000 + time.tv_nsec);
    const int64_t lost = lag - std::exchange(cpu_clock_lag_, lag);
    return lost > kShortestPreemptionNanos / 2 ? lost : 0;
  }

  // Finds what the simulation's own steps add to the watch.
  void Calibrate() {
    const auto least_nanos = [&](const auto& step) {
      constexpr int kSteps = 64;
      int64_t least = kNever;
      for (int round = 0; round < 16; ++round) {
        const int64_t began = Now();
        for (int i = 0; i < kSteps; ++i) step();
        least = std::min(least, Now() - began);
      }
      return static_cast<double>(least) / kSteps;
    };
    pause_nanos_ = lookup_nanos_ = 0;
    pause_nanos_ = least_nanos([&] { const Pause pause(*this); });
    lookup_nanos_ = least_nanos([&] { NoteRead(this); });
  }

  void Start(std::function<void()> task, int64_t at) {
    auto idle = std::ranges::find_if(
        threads_, [](const VirtualThread& thread) { return !thread.task; });
    VirtualThread& thread = idle != threads_.end() ? *idle : NewThread();
    thread.task = std::move(task);
    MakeDue(thread, at);
  }

  VirtualThread& NewThread() {
    VirtualThread& thread = threads_.emplace_back();
    thread.number =
        static_cast<int>(threads_.size() - 1) % LineModel::kMostThreads;
    const auto entry = [](void* self) {
      static_cast<Machine*>(self)->RunTasks();
    };
    CHECK(thread.context.Open(entry, this)) << "no room for a virtual thread";
    return thread;
  }

  [[noreturn]] void RunTasks() {
    for (VirtualThread& thread = *running_;; thread.context.Leave()) {
      StartWatch();
      thread.task();
      thread.task = nullptr;
    }
  }

  VirtualThread* Earliest(const VirtualThread* except) {
    VirtualThread* earliest = nullptr;
    int64_t due_at = kNever;
    for (VirtualThread& thread : threads_) {
      if (thread.due_at >= due_at || &thread == except) continue;
      earliest = &thread;
      due_at = thread.due_at;
    }
    return earliest;
  }

  void MakeDue(VirtualThread& thread, int64_t at) {
    thread.due_at = std::min(thread.due_at, std::max(at, thread.clock));
    horizon_ = std::min(horizon_, thread.due_at);
  }

  // Returns when the woken thread runs.
  int64_t ChargeWake() {
    ++counts.wake_ups;
    const int64_t runs_at = running_->clock + costs_.wake_up;
    running_->clock += costs_.wake_call;
    return runs_at;
  }

  void Suspend(int64_t until) {
    VirtualThread& thread = *running_;
    thread.due_at = std::max(until, thread.clock);
    if (thread.fiber == nullptr) return thread.context.Leave();
    thread.is_leaving_fiber = true;
    thread.fiber->CallOnThread([&] { thread.context.Leave(); });
    thread.is_leaving_fiber = false;
  }

  // Most look-ups are for a few lines, and should take as long as they did in
  // Calibrate().
  LineModel& Line(uintptr_t number) {
    auto& [recent, line] = recent_lines_[number % recent_lines_.size()];
    if (std::exchange(recent, number) != number) line = &lines_[number];
    return *line;
  }

  void Fetch(LineModel& line, bool occupies) {
    const int64_t begin =
        line.FirstGap(running_->clock, occupies ? costs_.line : 0);
    running_->clock = begin + costs_.line;
    if (occupies) line.Occupy(begin, running_->clock, present_);
    ++counts.lines_moved;
  }

  const SharingCosts costs_;
  const bool measures_;
  std::deque<VirtualThread> threads_;
  VirtualThread* running_ = nullptr;
  int64_t present_ = 0;       // No thread's clock is behind this.
  int64_t horizon_ = kNever;  // When the first of the others is due.

  absl::node_hash_map<uintptr_t, LineModel> lines_;
  std::array<std::pair<uintptr_t, LineModel*>, 509> recent_lines_ = {};
  absl::flat_hash_map<const void*, const VirtualThread*> last_holders_;
  absl::flat_hash_map<const Fiber*, FiberRecord> fibers_;

  CacheModel real_cache_;
  absl::flat_hash_map<size_t, int64_t> quickest_scans_;  // By kind.

  int64_t watch_started_at_ = 0;
  int64_t num_lookups_ = 0;  // Since then. They do not pause the watch.
  int64_t audited_at_ = 0;
  int64_t cpu_clock_lag_ = 0;
  double lookup_nanos_ = 0;
  double pause_nanos_ = 0;
};

Simulation::Simulation(const SharingCosts& costs, Work work)
    : machine_(std::make_unique<Machine>(costs, work)) {}
Simulation::~Simulation() = default;

void Simulation::Run(absl::FunctionRef<void()> main) { machine_->Run(main); }

std::function<void(std::function<void()>)> Simulation::enqueue() {
  return std::bind_front(&Machine::Enqueue, machine_.get());
}

int64_t Simulation::Now() { return machine_->Now(); }
void Simulation::Spend(int64_t nanos) { machine_->Spend(nanos); }
const Simulation::Counts& Simulation::counts() const {
  return machine_->counts;
}

}  // namespace mlrt::internal
