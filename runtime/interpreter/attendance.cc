#include "runtime/interpreter/attendance.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "runtime/base/status.h"
#include "runtime/fiber/tile_queue.h"
#include "runtime/interpreter/interpreter.h"

namespace mlrt::internal {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

// A guest's wait and hand-over cost about this much.
constexpr int32_t kLeastSavingNanos = 8'000;
// Cold weights must be fetched anyway, so a pass that cores split loses no
// cache. And their callers are still in step from the last meeting.
constexpr int32_t kLeastColdSavingNanos = 1'500;
constexpr double kLeastNanosPerThread = 2'000;
// Up to this many rows, a product does little but read its weights.
constexpr int64_t kFreeRows = 3;
// A product of the least saving runs alone once in this many times, to be
// measured, and a longer one more rarely.
constexpr uint64_t kVisitsPerMeasure = 64;
// How long a member may keep the others waiting between two products.
constexpr int64_t kPatienceNanos = 2'000'000;
// No guest can leave a pass, so a large matrix is taken in bands of columns.
// Each has this many weights for a thread: a millisecond's reading, in f32.
constexpr int64_t kWeightsPerThread = 2 << 20;
constexpr int kMostThreadsOfBand = 16;
constexpr int64_t kReportNanos = 1'000'000;

}  // namespace

Attendance::Attendance(Interpreter& interpreter, Attempt& attempt)
    : interpreter_(interpreter),
      // At any other pace, a wait would let later work start.
      place_(attempt.pace == Pace::kOverlapped ? attempt.options.meeting_place
                                               : nullptr),
      member_{attempt} {}

std::optional<absl::Status> Attendance::Meet(Guest& guest) {
  const int32_t saving = guest.key.weights->saving_nanos.load(kRelaxed);
  const int32_t least =
      NoteVisit(guest) ? kLeastColdSavingNanos : kLeastSavingNanos;
  const bool measures = ShouldMeasure(saving, least);
  if (!IsWorthMeeting(guest, saving, least)) {
    if (measures) return Measure(guest);
    return std::nullopt;
  }

  // Other threads may have helped when it was measured.
  const auto estimate =
      static_cast<int64_t>(guest.size.rows <= kFreeRows ? guest.size.nanos : 0);
  nanos_at_weights_ += std::max<int64_t>(saving, estimate);
  other_nanos_ -= estimate;
  if (nanos_at_weights_ >= kReportNanos) ReportWork();
  if (Join() && !measures) {
    if (place_->HasCompany(member_.attempt.scheduler))
      return MeetInBands(guest);
    // Some still wait from when there was company, and this one will not come.
    if (is_awaited()) LeaveNow();
  }
  CountPass(guest, 1);
  if (measures) return Measure(guest);
  return std::nullopt;
}

// All threads wait for a meeting's hand-overs, so with more of them it takes a
// longer product to make up for that.
bool Attendance::IsWorthMeeting(const Guest& guest, int32_t saving,
                                int32_t least) const {
  return saving >= least &&
         std::max<double>(saving, guest.size.nanos) >=
             kLeastNanosPerThread * (member_.attempt.scheduler.threads() - 1);
}

bool Attendance::NoteVisit(const Guest& guest) {
  const auto place =
      std::find(recent_.begin(), recent_.end() - 1, guest.key.weights);
  const bool is_cold = *place != guest.key.weights && *place != nullptr;
  std::move_backward(recent_.begin(), place, place + 1);
  recent_.front() = guest.key.weights;
  return is_cold;
}

// By a hash, so that short runs and loops of any period reach every product.
bool Attendance::ShouldMeasure(int32_t saving, int32_t least) {
  if (num_visits_ == 0) num_visits_ = place_->NewVisitor() * 0x10001;
  const uint64_t draw = (++num_visits_ * 0x9e3779b97f4a7c15) >> 32;
  return saving == 0 || draw % (kVisitsPerMeasure * (1 + saving / least)) == 0;
}

absl::Status Attendance::Measure(Guest& guest) {
  Scheduler& clock = member_.attempt.scheduler;
  const int64_t began = clock.Now() - interpreter_.nanos_stalled;
  MLRT_RETURN_IF_ERROR(guest.ComputeAlone());
  int64_t nanos = clock.Now() - interpreter_.nanos_stalled - began;
  if (guest.size.rows > kFreeRows)
    nanos -= static_cast<int64_t>(guest.size.nanos);
  // Noise only ever adds time, so the record is slow to rise.
  std::atomic<int32_t>& saving = guest.key.weights->saving_nanos;
  const int64_t before = saving.load(kRelaxed);
  const int64_t most =
      before == 0 ? INT32_MAX
                  : std::clamp<int64_t>(2 * before, kLeastColdSavingNanos / 2,
                                        INT32_MAX);
  saving.store(static_cast<int32_t>(std::clamp<int64_t>(nanos, 1, most)),
               kRelaxed);
  return absl::OkStatus();
}

bool Attendance::Join() {
  bool is_independent = false;
  const int company = place_->wants_more() ? place_->useful_company() : 0;
  ForEachLoopAround(*interpreter_.logical_thread, [&](const Fork& fork) {
    is_independent |= fork.loop->OnLargeWeights(company);
  });
  if (is_member_ && member_.is_independent == is_independent) return true;
  Leave();
  member_.is_independent = is_independent;
  awaited_since_ = kNever;
  return is_member_ = place_->Join(member_);
}

void Attendance::LeaveNow() {
  is_member_ = false;
  interpreter_.fiber.is_guest = false;
  place_->Leave(member_);
}

void Attendance::LeaveIfLate(int64_t now) {
  now -= interpreter_.nanos_stalled;
  awaited_since_ = std::min(awaited_since_, now);
  if (now - awaited_since_ > kPatienceNanos) LeaveNow();
}

absl::Status Attendance::MeetInBands(Guest& guest) {
  const Guest::Size& size = guest.size;
  const int64_t weights =
      kWeightsPerThread *
      std::min(member_.attempt.scheduler.threads(), kMostThreadsOfBand);
  const int64_t panels = (size.columns - 1) / size.panel_width + 1;
  const int64_t bands =
      std::min(size.depth * size.columns / weights + 1, panels);
  const int64_t width = ((panels - 1) / bands + 1) * size.panel_width;
  member_.guest = &guest;
  double share = 0;
  for (int64_t first = 0; first < size.columns; first += width) {
    const int64_t columns = std::min(width, size.columns - first);
    member_.called.Reset();
    if (!place_->Arrive(member_, first)) AwaitCall();
    if (!member_.led.empty()) Lead(first, columns);
    awaited_since_ = kNever;
    if (member_.rows_served == 0) return guest.ComputeAlone();
    share += static_cast<double>(size.rows * columns) /
             static_cast<double>(member_.rows_served * size.columns);
    // It has only now begun to be awaited, so it stays a member.
    MLRT_RETURN_IF_ERROR(interpreter_.CheckForStop());
  }
  CountPass(guest, share);
  return absl::OkStatus();
}

void Attendance::AwaitCall() {
  Fiber& fiber = interpreter_.fiber;
  std::atomic<int>& num_waiting = member_.attempt.group.num_waiting_outside;
  fiber.is_guest = fiber.goes_first = true;
  ++num_waiting;
  interpreter_.Park(member_.called);
  --num_waiting;
  fiber.goes_first = false;
}

void Attendance::Lead(int64_t first_column, int64_t columns) {
  const MeetingPlace::Members& members = member_.led;
  absl::InlinedVector<Guest*, 8> guests;
  int64_t rows = 0;
  for (const MeetingPlace::Member* member : members) {
    guests.push_back(member->guest);
    rows += member->guest->size.rows;
  }
  Attempt& attempt = member_.attempt;
  Scheduler& scheduler = attempt.scheduler;
  const auto run = [&](int64_t count, absl::FunctionRef<void(int64_t)> tile) {
    TileQueue tiles(count, tile);
    tiles.serves_other_runs = true;
    do {
      if (tiles.unclaimed() > 1 && scheduler.HasIdleThread())
        scheduler.Offer(attempt.group, tiles);
    } while (tiles.RunAsOwner());
    scheduler.Withdraw(tiles);
  };
  if (!member_.guest->Lead(
          {guests, first_column, columns, scheduler.threads(), run}))
    rows = 0;
  for (MeetingPlace::Member* member : members) {
    member->rows_served = rows;
    if (member != &member_) member->called.Set();
  }
  member_.led.clear();
}

void Attendance::CountPass(const Guest& guest, double share) {
  rows_ += guest.size.rows;
  passes_ += share;
  if (interpreter_.observer != nullptr) [[unlikely]]
    interpreter_.observer->OnPass(guest.size.rows, share);
}

void Attendance::ReportWork() {
  place_->AddWork(std::exchange(nanos_at_weights_, 0),
                  std::max<int64_t>(std::exchange(other_nanos_, 0), 0));
}

void Attendance::End() {
  Leave();
  if (nanos_at_weights_ > 0 || place_->useful_company() > 0) ReportWork();
  if (rows_ == 0) return;
  member_.attempt.weight_rows.fetch_add(rows_, kRelaxed);
  member_.attempt.weight_passes.fetch_add(passes_, kRelaxed);
}

}  // namespace mlrt::internal
