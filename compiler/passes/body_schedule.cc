#include "compiler/passes/body_schedule.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <utility>
#include <vector>

#include "compiler/passes/analysis.h"
#include "compiler/passes/cost.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

class BodyScheduler {
 public:
  BodyScheduler(const Function& function, const Instruction& loop)
      : function_(function), loop_(loop), body_(loop.regions[0]) {
    for (const Instruction& instruction : body_.instructions) {
      for (ValueId id : instruction.results)
        producer_[id] = static_cast<int>(reads_.size());
      reads_.push_back(Reads(function, instruction));
    }
  }

  BodySchedule Run() && {
    ChooseOrder();
    PlaceAwaitsAndSets();
    return std::move(schedule_);
  }

 private:
  enum Phase : uint8_t { kForPredicate, kIndependent, kForNext, kRest };

  // What each instruction must follow: its producers, and enough of what may
  // fail or has effects that the same iterations of inner loops fail first.
  std::vector<std::vector<int>> FindNeeds() const {
    std::vector<std::vector<int>> needs(reads_.size());
    int last_barrier = -1;
    std::vector<int> fallible_since;
    for (int i = 0; i < std::ssize(reads_); ++i) {
      for (ValueId id : reads_[i]) {
        if (const auto found = producer_.find(id); found != producer_.end())
          needs[i].push_back(found->second);
      }
      const Instruction& instruction = body_.instructions[i];
      if (HowItMayFail(function_, instruction) == Failure::kNever) continue;
      if (last_barrier >= 0) needs[i].push_back(last_barrier);
      if (IsPlainOp(instruction)) {
        fallible_since.push_back(i);
      } else {
        std::ranges::copy(std::exchange(fallible_since, {}),
                          std::back_inserter(needs[i]));
        last_barrier = i;
      }
    }
    return needs;
  }

  void ChooseOrder() {
    const std::vector<std::vector<int>> needs = FindNeeds();
    const int size = static_cast<int>(reads_.size());
    const std::vector<const Instruction*> sinks = FindSinks(function_, loop_);
    std::vector<Phase> phase(size, kRest);
    const auto pull_forward = [&](Phase to) {
      for (int i = size - 1; i >= 0; --i) {
        if (phase[i] > to) continue;
        for (int needed : needs[i]) phase[needed] = std::min(phase[needed], to);
      }
    };
    for (size_t position = 0; position < body_.results.size(); ++position) {
      const auto producer = producer_.find(body_.results[position]);
      if (producer == producer_.end() || sinks[position] != nullptr) continue;
      phase[producer->second] = std::min(
          phase[producer->second], position == 0 ? kForPredicate : kForNext);
    }
    pull_forward(kForPredicate);
    pull_forward(kForNext);

    ValueSet not_yet_awaited(body_.arguments.begin() + 1,
                             body_.arguments.end());
    for (int i = 0; i < size; ++i) {
      if (phase[i] != kForPredicate) continue;
      for (ValueId id : reads_[i]) not_yet_awaited.erase(id);
    }
    for (int i = 0; i < size; ++i) {
      if (std::ranges::none_of(
              reads_[i],
              [&](ValueId id) { return not_yet_awaited.contains(id); }) &&
          std::ranges::all_of(needs[i], [&](int needed) {
            return phase[needed] <= kIndependent;
          })) {
        phase[i] = std::min(phase[i], kIndependent);
      }
    }
    schedule_.order.resize(size);
    std::iota(schedule_.order.begin(), schedule_.order.end(), 0);
    std::ranges::stable_sort(schedule_.order, {},
                             [&](int i) { return phase[i]; });
  }

  void PlaceAwaitsAndSets() {
    absl::flat_hash_map<ValueId, int> first_read;
    absl::flat_hash_map<ValueId, int> done_with;
    absl::flat_hash_map<ValueId, int> ready;
    ValueSet overwritten;
    for (int at = 0; at < std::ssize(schedule_.order); ++at) {
      const Instruction& instruction = body_.instructions[schedule_.order[at]];
      for (ValueId id : reads_[schedule_.order[at]]) {
        first_read.emplace(id, at);
        done_with[id] = at + 1;
        if (instruction.opcode != Opcode::kOp ||
            (instruction.op->updates_in_place &&
             instruction.operands[0] == id)) {
          overwritten.insert(id);
        }
      }
      for (ValueId id : instruction.results) ready[id] = at + 1;
    }
    const ValueSet is_yielded(body_.results.begin(), body_.results.end());
    schedule_.await_at = {BodySchedule::kNever};
    for (size_t i = 1; i < body_.arguments.size(); ++i) {
      const ValueId carried = body_.arguments[i];
      // One that is only passed on is awaited last of all.
      const int unread = is_yielded.contains(carried)
                             ? static_cast<int>(schedule_.order.size())
                             : BodySchedule::kNever;
      ready[carried] = schedule_.await_at.emplace_back(
          first_read.contains(carried) ? first_read[carried] : unread);
    }
    for (size_t i = 0; i < body_.results.size(); ++i) {
      const ValueId next = body_.results[i];
      // While this iteration still reads a value, the next would have to copy
      // it to write to it.
      constexpr double kCheapToCopy = 4096;
      const Type& type = function_.type(next);
      const bool is_small = type.is_tensor() && type.shape.is_static() &&
                            GuessBytes(type) <= kCheapToCopy;
      const bool must_keep =
          i > 0 && !is_small && overwritten.contains(body_.arguments[i]);
      schedule_.set_at.push_back(
          std::max(ready[next], must_keep ? done_with[next] : 0));
    }
  }

  const Function& function_;
  const Instruction& loop_;
  const Region& body_;
  std::vector<ValueIds> reads_;
  absl::flat_hash_map<ValueId, int> producer_;
  BodySchedule schedule_;
};

}  // namespace

BodySchedule ScheduleBody(const Function& function, const Instruction& loop) {
  return BodyScheduler(function, loop).Run();
}

}  // namespace mlrt::internal
