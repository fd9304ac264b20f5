#include "runtime/exec/admission.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace mlrt::internal {
namespace {

constexpr int64_t kMillisecond = 1'000'000;

// A run overstays after this many times its program's longest, and no sooner
// than this. Each round of overstayers doubles that for the next, in case they
// are only the first long runs of a burst.
constexpr int64_t kStayFactor = 3;
constexpr int64_t kShortestStay = 100 * kMillisecond;
constexpr int kMostDoublings = 4;
// A quick reader is no reason to start another run.
constexpr int64_t kReaderGrace = kMillisecond;

// A trial lasts a share of what the oldest run with a place has taken, so it
// grows with the runs that it is to pass. None is needed while places turn over
// quickly.
constexpr int64_t kShortestTrial = 3 * kMillisecond;
constexpr int64_t kTrialShare = 8;
constexpr int64_t kYoungestPassed = kMillisecond;
constexpr int64_t kNextTrialFactor = 4;
constexpr int kMostCandidates = 32;
// How long a run that will be refused waits for one.
constexpr int64_t kLongestHope = 10 * kMillisecond;
// Failed trials may waste this much at once, and then a 32nd of the threads.
constexpr int64_t kMostCredit = 100 * kMillisecond;
constexpr int64_t kWasteShare = 32;

// A waiting run holds about this much of the pool, for its first stack. All of
// them get only a share, so that they cannot crowd out the runs at work.
constexpr int64_t kBytesPerWaiter = 100 << 10;
constexpr int64_t kWaitersShare = 4;
constexpr int64_t kFewestWaiters = 8;

constexpr double kRoundingError = 1e-6;
constexpr auto kRelaxed = std::memory_order_relaxed;

int64_t Scaled(int64_t nanos, double factor) {
  return static_cast<int64_t>(static_cast<double>(nanos) * factor);
}

// The time that a run should have left when it starts. One that is cut off has
// wasted all that it took, so this leans to the longer ones.
int64_t NanosNeeded(const Ticket::Terms& terms) {
  const int64_t mean = terms.costs->mean_nanos.load(kRelaxed);
  const int64_t margin =
      mean / 8 + 3 * terms.costs->deviation_nanos.load(kRelaxed);
  const int64_t most =
      std::min(terms.costs->longest_nanos.load(kRelaxed) * 9 / 8,
               (terms.deadline - terms.called_at) / 2);
  return std::max(mean, std::min(mean + margin, most));
}

}  // namespace

// Racing runs may drop each other's samples, which does no harm.
void RunCosts::Add(int64_t nanos, int64_t bytes) {
  const auto fade = [](std::atomic<int64_t>& most, int64_t sample) {
    const int64_t before = most.load(kRelaxed);
    most.store(std::max(sample, before - before / 64), kRelaxed);
  };
  const int64_t mean = mean_nanos.load(kRelaxed);
  mean_nanos.store(mean == 0 ? nanos : mean + (nanos - mean) / 4, kRelaxed);
  const int64_t deviation = deviation_nanos.load(kRelaxed);
  if (mean != 0)
    deviation_nanos.store(deviation + (std::abs(nanos - mean) - deviation) / 4,
                          kRelaxed);
  fade(longest_nanos, nanos);
  fade(most_bytes, bytes);
}

Answer* Ticket::Enter() {
  const int64_t now = owner_.Now();
  absl::MutexLock lock(admission_.mutex_);
  if (is_at_work() || state_ == State::kGone) return nullptr;
  if (state_ == State::kNew) {
    number_ = admission_.num_arrived_++;
    if (admission_.waiting_.empty() && admission_.HasPlaceFor(*this, now)) {
      admission_.Seat(*this, State::kRunning, now);
      return nullptr;
    }
  }
  turn_.emplace();
  const int64_t most_waiters =
      std::max(kFewestWaiters,
               admission_.memory_.limit() / kWaitersShare / kBytesPerWaiter);
  if (state_ == State::kNew &&
      std::ssize(admission_.waiting_) >= most_waiters) {
    state_ = State::kGone;
    turn_->Give(absl::UnavailableError(
        absl::StrCat("overloaded: ", most_waiters,
                     " runs wait, and the memory budget allows no more")));
    return &*turn_;
  }
  admission_.Queue(*this, now);
  was_interrupted_ = false;
  return &*turn_;
}

void Ticket::Leave(std::optional<int64_t> peak_bytes) {
  const int64_t now = owner_.Now();
  absl::MutexLock lock(admission_.mutex_);
  if (peak_bytes && is_at_work()) {
    const double slowdown = admission_.Slowdown(
        *this, (most_company_ + admission_.CompanyOf(*this)) / 2.0);
    terms_.costs->Add(Scaled(now - since_, 1 / slowdown), *peak_bytes);
  }
  state_ == State::kWaiting ? admission_.Unqueue(*this)
                            : admission_.Unseat(*this);
  if (std::exchange(has_overstayed_, false)) --admission_.num_overstayers_;
  state_ = State::kGone;
  admission_.Review(now);
}

void Ticket::OnTimer() {
  const int64_t now = owner_.Now();
  absl::MutexLock lock(admission_.mutex_);
  if (state_ == State::kOnTrial && now >= since_ + trial_nanos_) {
    state_ = State::kInterrupted;
    was_interrupted_ = true;
    owner_.Interrupt();
  }
  admission_.Review(now);
}

bool Ticket::MayAsk() {
  absl::MutexLock lock(admission_.mutex_);
  if (state_ == State::kOnTrial) state_ = State::kRunning;
  return state_ != State::kInterrupted;
}

void Ticket::OnWait(bool is_for_reader) {
  const int64_t now = owner_.Now();
  absl::MutexLock lock(admission_.mutex_);
  if (state_ != State::kRunning || num_waits_++ > 0) return;
  waiting_since_ = now;
  if (has_overstayed_) --admission_.num_overstayers_;
  if (!is_for_reader) admission_.Unseat(*this);
  admission_.Review(now);
}

void Ticket::OnResume() {
  const int64_t now = owner_.Now();
  absl::MutexLock lock(admission_.mutex_);
  if (num_waits_ == 0) return;
  if (--num_waits_ > 0) return;
  since_ += now - waiting_since_;
  // It holds its memory, so it does not queue again.
  if (has_overstayed_) {
    ++admission_.num_overstayers_;
  } else if (!in_line_.is_linked()) {
    admission_.seated_.push_back(*this);
  }
}

void Admission::Queue(Ticket& ticket, int64_t now) {
  const Ticket::Terms& terms = ticket.terms_;
  const bool is_new = ticket.state_ == Ticket::State::kNew;
  if (is_new) {
    // A refusal cannot be taken back, so the wait is taken as rather short.
    const int64_t wait = queued_nanos_ / places_ * 15 / 16;
    ticket.is_hopeless_ = terms.deadline != kNever &&
                          terms.costs->mean_nanos.load(kRelaxed) > 0 &&
                          now + wait + NanosNeeded(terms) > terms.deadline;
    ticket.since_ = now;
  } else {
    Unseat(ticket);
    trials_paid_at_ = std::max(trials_paid_at_, now) +
                      (now - ticket.since_) * kWasteShare / places_;
  }
  ticket.state_ = Ticket::State::kWaiting;
  ticket.expected_nanos_ =
      Scaled(ticket.is_hopeless_ ? 0 : terms.costs->mean_nanos.load(kRelaxed),
             ShareOf(ticket) * Slowdown(ticket, UsefulCompany(ticket)));
  queued_nanos_ += ticket.expected_nanos_;
  num_hopeless_ += ticket.is_hopeless_ ? 1 : 0;
  auto behind = waiting_.end();
  while (behind != waiting_.begin() &&
         std::prev(behind)->number_ > ticket.number_)
    --behind;
  waiting_.insert(behind, ticket);
  Review(now);
}

void Admission::Unqueue(Ticket& ticket) {
  waiting_.erase(waiting_.iterator_to(ticket));
  queued_nanos_ -= ticket.expected_nanos_;
  num_hopeless_ -= ticket.is_hopeless_ ? 1 : 0;
  if (timekeeper_ == &ticket) timekeeper_ = nullptr;
}

void Admission::Seat(Ticket& ticket, Ticket::State state, int64_t now) {
  const bool has_waited = ticket.state_ == Ticket::State::kWaiting;
  if (has_waited) Unqueue(ticket);
  seated_.push_back(ticket);
  ticket.state_ = state;
  ticket.since_ = now;
  if (const int company = CompanyOf(ticket); company > 1) {
    for (Ticket& other : seated_) {
      if (other.terms_.costs == ticket.terms_.costs)
        other.most_company_ = std::max(other.most_company_, company);
    }
  }
  if (has_waited) ticket.turn_->Give(std::vector<Value>());
}

void Admission::Unseat(Ticket& ticket) {
  if (ticket.in_line_.is_linked()) seated_.erase(seated_.iterator_to(ticket));
}

void Admission::Refuse(Ticket& ticket, int64_t now) {
  const auto spell = [](int64_t nanos) {
    return absl::FormatDuration(
        absl::Microseconds(std::max<int64_t>(nanos, 0) / 1000));
  };
  Unqueue(ticket);
  ticket.state_ = Ticket::State::kGone;
  ticket.turn_->Give(absl::UnavailableError(absl::StrCat(
      "overloaded: the run has ", spell(ticket.terms_.deadline - now),
      " left, but would wait for others, and such runs take about ",
      spell(ticket.terms_.costs->mean_nanos.load(kRelaxed)))));
}

// It is 0 unless that is more than would have places anyway.
int Admission::UsefulCompany(const Ticket& ticket) const {
  const MeetingPlace& place = ticket.terms_.costs->meeting_place();
  const int company = place.useful_company();
  return company > places_ && place.is_open_to(ticket.terms_.scheduler)
             ? company
             : 0;
}

int Admission::CompanyOf(const Ticket& ticket) const {
  if (UsefulCompany(ticket) == 0) return 1;
  return 1 + static_cast<int>(
                 std::ranges::count_if(seated_, [&](const Ticket& other) {
                   return &other != &ticket &&
                          other.terms_.costs == ticket.terms_.costs;
                 }));
}

double Admission::Slowdown(const Ticket& ticket, double company) const {
  return company <= 1 || UsefulCompany(ticket) == 0
             ? 1
             : ticket.terms_.costs->meeting_place().Slowdown(company);
}

// Company slows all its runs down. Until one has ended, nobody knows if that
// matters.
bool Admission::IsInTimeWith(const Ticket& newcomer, int64_t now) const {
  const double slowdown = Slowdown(newcomer, CompanyOf(newcomer));
  const auto is_late = [&](const Ticket& ticket, int64_t since) {
    const Ticket::Terms& terms = ticket.terms_;
    return terms.costs == newcomer.terms_.costs && terms.deadline != kNever &&
           (terms.costs->mean_nanos.load(kRelaxed) == 0 ||
            since + Scaled(NanosNeeded(terms), slowdown) > terms.deadline);
  };
  return !is_late(newcomer, now) &&
         std::ranges::none_of(seated_, [&](const Ticket& ticket) {
           return is_late(ticket, ticket.since_);
         });
}

double Admission::ShareOf(const Ticket& ticket) const {
  return static_cast<double>(places_) /
         std::max(UsefulCompany(ticket), places_);
}

double Admission::PlacesTaken(bool counts_trials) const {
  double taken = 0;
  for (const Ticket& ticket : seated_) {
    if (ticket.state_ == Ticket::State::kRunning) {
      taken += ShareOf(ticket);
    } else if (counts_trials) {
      taken += 1;
    }
  }
  return taken;
}

// Those that have places may not have taken theirs yet.
bool Admission::HasMemoryFor(const Ticket& ticket) const {
  int64_t bytes = ticket.terms_.costs->most_bytes.load(kRelaxed);
  for (const Ticket& other : seated_)
    bytes += other.terms_.costs->most_bytes.load(kRelaxed);
  return bytes <= memory_.limit() - memory_.used();
}

// With no run to wait for, it may as well try. A trial holds no place, or a
// stream of short ones would keep the oldest out.
bool Admission::HasPlaceFor(const Ticket& ticket, int64_t now) const {
  if (seated_.empty()) return true;
  if (!HasMemoryFor(ticket)) return false;
  if (std::ranges::count(seated_, Ticket::State::kRunning, &Ticket::state_) <
      places_)
    return true;
  return PlacesTaken(/*counts_trials=*/false) + ShareOf(ticket) <=
             places_ + kRoundingError &&
         (UsefulCompany(ticket) == 0 || IsInTimeWith(ticket, now));
}

int64_t Admission::LosesPlaceAt(const Ticket& ticket) const {
  if (ticket.num_waits_ > 0) return ticket.waiting_since_ + kReaderGrace;
  const int64_t stay =
      std::max(kShortestStay,
               Scaled(ticket.terms_.costs->longest_nanos.load(kRelaxed),
                      kStayFactor * Slowdown(ticket, ticket.most_company_)));
  return ticket.since_ +
         (stay << std::min(num_overstayers_ / places_, kMostDoublings));
}

void Admission::FreePlaces(int64_t now) {
  for (auto at = seated_.begin(); at != seated_.end();) {
    Ticket& ticket = *at++;
    if (ticket.state_ != Ticket::State::kRunning || LosesPlaceAt(ticket) > now)
      continue;
    Unseat(ticket);
    if (ticket.num_waits_ > 0) continue;
    ticket.has_overstayed_ = true;
    ++num_overstayers_;
  }
}

// They are the newest, so the search is short.
void Admission::RefuseHopeless(int64_t now) {
  int left = num_hopeless_;
  for (auto behind = waiting_.end(); left > 0;) {
    Ticket& ticket = *std::prev(behind);
    left -= ticket.is_hopeless_ ? 1 : 0;
    const bool may_get_trial = ticket.terms_.may_start_again &&
                               ticket.trial_nanos_ == 0 && Credit(now) > 0 &&
                               now < ticket.since_ + kLongestHope;
    if (ticket.is_hopeless_ && !may_get_trial) {
      Refuse(ticket, now);
    } else {
      --behind;
    }
  }
}

int64_t Admission::Credit(int64_t now) const {
  return kMostCredit -
         std::max<int64_t>(trials_paid_at_ - now, 0) * places_ / kWasteShare;
}

int64_t Admission::GiveTrials(int64_t now) {
  int64_t age = 0;
  for (const Ticket& ticket : seated_) {
    if (ticket.state_ == Ticket::State::kRunning)
      age = std::max(age, now - ticket.since_);
  }
  if (age < kYoungestPassed) return now + kYoungestPassed - age;
  if (Credit(now) <= 0)
    return now + kMillisecond - Credit(now) * kWasteShare / places_;
  // It shares the threads with all that are at work.
  const int64_t nanos = std::max(
      kShortestTrial * (std::ssize(seated_) + num_overstayers_ + 1) / places_,
      age / kTrialShare);
  const int most_seated = places_ + std::max(places_ / 4, 1);
  double taken = PlacesTaken(/*counts_trials=*/true);
  int candidates = 0;
  for (auto behind = waiting_.end();
       behind != waiting_.begin() &&
       taken + 1 <= most_seated + kRoundingError &&
       candidates++ < kMostCandidates;) {
    Ticket& ticket = *std::prev(behind);
    if (!ticket.terms_.may_start_again ||
        nanos < kNextTrialFactor * ticket.trial_nanos_ ||
        !HasMemoryFor(ticket)) {
      --behind;
      continue;
    }
    ticket.trial_nanos_ = nanos;
    ticket.owner_.SetTimer(now + nanos);
    Seat(ticket, Ticket::State::kOnTrial, now);
    taken += 1;
  }
  return now + age / 2;
}

void Admission::Review(int64_t now) {
  if (waiting_.empty()) return;
  FreePlaces(now);
  while (!waiting_.empty()) {
    Ticket& first = waiting_.front();
    const bool has_place = HasPlaceFor(first, now);
    const int64_t left = first.terms_.deadline - now;
    const int64_t needed = NanosNeeded(first.terms_);
    // The estimate may be wrong. So it may use a place that no other wants, and
    // take a risk if the newest would have to as well.
    const bool is_in_the_way =
        has_place ? waiting_.size() > 1 : first.trial_nanos_ > 0;
    const bool has_rival = waiting_.back().terms_.deadline - now >= needed;
    if (is_in_the_way && left > 0 &&
        left < (has_rival ? needed : needed * 7 / 8)) {
      Refuse(first, now);
    } else if (has_place) {
      Seat(first, Ticket::State::kRunning, now);
    } else {
      break;
    }
  }
  if (waiting_.empty()) return;
  int64_t when = GiveTrials(now);
  RefuseHopeless(now);
  if (waiting_.empty()) return;
  if (num_hopeless_ > 0) when = std::min(when, now + kLongestHope / 2);
  for (const Ticket& ticket : seated_) {
    if (ticket.state_ == Ticket::State::kRunning)
      when = std::min(when, LosesPlaceAt(ticket));
  }
  if (timekeeper_ != nullptr && timer_at_ > now && timer_at_ <= when) return;
  timekeeper_ = &waiting_.back();  // It will stay the longest.
  waiting_.back().owner_.SetTimer(timer_at_ = when);
}

}  // namespace mlrt::internal
