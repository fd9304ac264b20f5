#ifndef MLRT_RUNTIME_INTERPRETER_ATTENDANCE_H_
#define MLRT_RUNTIME_INTERPRETER_ATTENDANCE_H_

#include <array>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "runtime/fiber/fiber_group.h"
#include "runtime/interpreter/meeting_place.h"
#include "runtime/op/guest.h"

namespace mlrt::internal {

class Interpreter;

// One fiber's part in the meetings of its program: whether a product is worth
// one, the wait, and the passes that the fiber leads.
class Attendance {
 public:
  Attendance(Interpreter& interpreter, Attempt& attempt);
  Attendance(const Attendance&) = delete;
  Attendance& operator=(const Attendance&) = delete;
  ~Attendance() {
    if (place_ != nullptr && (num_visits_ != 0 || place_->useful_company() > 0))
      End();
  }

  bool has_place() const { return place_ != nullptr; }
  std::optional<absl::Status> Meet(Guest& guest);  // As KernelHost's.

  // Before the fiber blocks, or does anything else that may take long.
  void Leave() {
    if (is_member_) [[unlikely]]
      LeaveNow();
  }
  bool is_awaited() const { return is_member_ && place_->has_waiters(); }
  // Leaves if the fiber, which is awaited, has been at work for too long.
  void LeaveIfLate(int64_t now);
  // Estimated work of any kind.
  void AddWork(int64_t nanos) { other_nanos_ += nanos; }

 private:
  bool IsWorthMeeting(const Guest& guest, int32_t saving, int32_t least) const;
  // Returns whether the weights are *cold*: the fiber has read 8 others since
  // it last read them, or since it began.
  bool NoteVisit(const Guest& guest);
  bool ShouldMeasure(int32_t saving, int32_t least);
  absl::Status Measure(Guest& guest);
  bool Join();
  void LeaveNow();
  absl::Status MeetInBands(Guest& guest);
  void AwaitCall();
  void Lead(int64_t first_column, int64_t columns);
  void CountPass(const Guest& guest, double share);
  void ReportWork();
  void End();

  Interpreter& interpreter_;
  MeetingPlace* const place_;
  MeetingPlace::Member member_;
  bool is_member_ = false;
  int64_t awaited_since_ = kNever;  // Not counting waits for a thread.
  uint64_t num_visits_ = 0;
  std::array<const WeightsRecord*, 8> recent_ = {};  // The latest first.
  int64_t nanos_at_weights_ = 0;  // These two are not yet reported.
  int64_t other_nanos_ = 0;
  int64_t rows_ = 0;  // These two are as in RunStats.
  double passes_ = 0;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_INTERPRETER_ATTENDANCE_H_
