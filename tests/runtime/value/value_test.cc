// Tensors, lists, and the memory that they hold.

#include "runtime/value/value.h"

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/base/thread_slot.h"
#include "runtime/value/list.h"
#include "runtime/value/memory.h"
#include "tests/support/matchers.h"

namespace mlrt::internal {
namespace {

// Every test must give back all that it took from its budget.
class BudgetTest : public testing::Test {
 protected:
  static constexpr int64_t kLimit = 8 << 20;

  ~BudgetTest() override {
    EXPECT_EQ(budget_->used(), 0);
    budget_->Close();
  }

  // An i32 tensor whose elements count up from `first`.
  Value Counting(const Shape& shape, int32_t first = 0) {
    Value tensor = Value::Allocate(DType::kI32, shape, budget_).value();
    for (int32_t i = 0; i < shape.num_elements(); ++i) {
      tensor.mutable_data<int32_t>()[i] = first + i;
    }
    return tensor;
  }

  MemoryBudget* budget_ = MemoryBudget::Open(kLimit);
};
using MemoryTest = BudgetTest;
using ValueTest = BudgetTest;
using ListTest = BudgetTest;

TEST_F(MemoryTest, BlocksAreAlignedAndWasteLittle) {
  for (size_t bytes = 0; bytes < (size_t{6} << 20); bytes += 1 + bytes / 9) {
    const size_t size = BlockSize(bytes, budget_);
    EXPECT_GE(size, bytes);
    EXPECT_LE(size, bytes + bytes / 4 + kAlignment);
    EXPECT_EQ(BlockSize(size, budget_), size);
    void* block = AllocateBlock(bytes, budget_);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % kAlignment, 0);
    EXPECT_EQ(budget_->used(), size);
    static_cast<char*>(block)[size - 1] = 1;
    FreeBlock(block, bytes, budget_);
  }
}

TEST_F(MemoryTest, RefusesWhatIsPastTheLimit) {
  const Value held = Counting({1 << 20});
  const auto refused = Value::Allocate(DType::kI32, {1 << 20}, budget_);
  EXPECT_TRUE(absl::IsResourceExhausted(refused.status()));
  EXPECT_THAT(refused, FailsWith("memory limit of 8388608"));
  EXPECT_EQ(budget_->peak(), budget_->used());
  EXPECT_THAT(Value::Allocate(DType::kU8, {kMaxElements, 2}, budget_),
              FailsWith("2^48"));
}

TEST_F(MemoryTest, AValueOutlivesItsBudgetAndItsThread) {
  MemoryBudget* brief = MemoryBudget::Open(kLimit);
  const int32_t elements[] = {4, 5};
  Value output;
  std::thread([&] {
    output = Value::CopyOf(DType::kI32, {2}, elements, brief).value();
  }).join();
  brief->Close();
  EXPECT_TRUE(SameBits(output, Counting({2}, 4)));
}

TEST_F(ValueTest, AScalarHoldsNoMemory) {
  const Value scalar = Counting({}, -7);
  EXPECT_EQ(budget_->used(), 0);
  EXPECT_TRUE(scalar.is_scalar() && scalar.is_writable());
  EXPECT_EQ(scalar.IntAt(0), -7);
  EXPECT_TRUE(SameBits(scalar, Value::Of<int32_t>(-7)));
  EXPECT_FALSE(SameBits(scalar, Counting({1}, -7)));
}

TEST_F(ValueTest, EqualExactTagsMeanEqualShapes) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp)
  std::map<uint64_t, Shape> seen;
  for (int trial = 0; trial < 20000; ++trial) {
    Shape shape;
    for (auto rank = random() % (kMaxRank + 1); rank > 0; --rank) {
      shape.push_back(random() % 2 == 0 ? 0 : int64_t{1} << random() % 28);
    }
    const uint64_t tag = Value::TensorTag(DType::kF32, shape);
    if (!Value::IsExact(tag)) continue;
    ASSERT_EQ(seen.emplace(tag, shape).first->second, shape);
  }
  EXPECT_GT(seen.size(), 1000);
}

TEST_F(ValueTest, OnlyASoleOwnerWrites) {
  Value tensor = Counting({4});
  const Value copy = tensor;
  EXPECT_FALSE(tensor.is_writable());
  EXPECT_FALSE(tensor.TryResize({2, 2}));
  ASSERT_OK(tensor.MakeWritable(budget_));
  tensor.mutable_data<int32_t>()[0] = 9;
  EXPECT_TRUE(SameBits(copy, Counting({4})));
  EXPECT_TRUE(tensor.TryResize({2, 2}));
  EXPECT_EQ(tensor.tag(), Value::TensorTag(DType::kI32, {2, 2}));
}

TEST_F(ValueTest, ViewsKeepTheirBaseAliveWithoutAChain) {
  Value view = Counting({1000});
  for (int64_t size = 999; size >= 2; --size) {
    ASSERT_OK_AND_ASSIGN(
        view, Value::View(std::move(view), {size}, sizeof(int32_t), budget_));
  }
  EXPECT_FALSE(view.is_writable());
  EXPECT_TRUE(SameBits(view, Counting({2}, 998)));
  EXPECT_LT(budget_->used(), 6000);
}

TEST_F(ValueTest, ExternalBytesAreNeverWritten) {
  const auto owner = std::make_shared<int64_t>(5);
  ASSERT_OK_AND_ASSIGN(Value tensor,
                       Value::External(DType::kI64, {1}, owner.get(), owner));
  ASSERT_OK_AND_ASSIGN(tensor, Value::View(tensor, {1, 1}, 0, budget_));
  EXPECT_TRUE(tensor.is_external() && !tensor.is_writable());
  EXPECT_EQ(owner.use_count(), 2);
  ASSERT_OK(tensor.Grow({2}, budget_));
  EXPECT_EQ(tensor.IntAt(0), 5);
  EXPECT_EQ(owner.use_count(), 1);
}

TEST_F(ValueTest, ResetReusesOnlyABlockThatItWouldFill) {
  Value tensor = Counting({10000});
  const void* storage = tensor.data();
  ASSERT_OK(tensor.Reset(DType::kI32, {90, 100}, budget_));
  EXPECT_EQ(tensor.data(), storage);
  ASSERT_OK(tensor.Reset(DType::kI32, {2}, budget_));
  EXPECT_LT(budget_->used(), 1000);
}

TEST_F(ValueTest, GrowingMovesRarelyAndFailsCleanly) {
  Value tensor = Counting({1});
  int moves = 0;
  for (int64_t size = 2; size < 100000; ++size) {
    const void* before = tensor.data();
    ASSERT_OK(tensor.Grow({size}, budget_));
    tensor.mutable_data<int32_t>()[size - 1] = static_cast<int32_t>(size - 1);
    moves += tensor.data() != before ? 1 : 0;
  }
  EXPECT_LT(moves, 20);
  EXPECT_THAT(tensor.Grow({kLimit}, budget_), FailsWith("out of memory"));
  EXPECT_TRUE(SameBits(tensor, Counting({99999})));
}

TEST_F(ListTest, PacksElementsOfOneShape) {
  ASSERT_OK_AND_ASSIGN(Value list, NewList(DType::kI32, budget_, INT64_MAX));
  for (int i = 0; i < 100; ++i) {
    ASSERT_OK(ListPush(list, Counting({3}, 3 * i), budget_));
  }
  EXPECT_TRUE(SameBits(ListPackedRows(list), Counting({100, 3})));
  EXPECT_LT(budget_->peak(), kLimit / 2);
  ASSERT_OK(ListPush(list, Counting({4}), budget_));
  EXPECT_TRUE(ListPackedRows(list).is_none());
  EXPECT_THAT(ListGet(list, 101, budget_), FailsWith("list of 101"));
}

TEST_F(ListTest, DoesWithoutTheRoomThatOthersHold) {
  MemoryPool pool(64 << 20);
  ASSERT_TRUE(pool.TryTake(63 << 20));
  MemoryBudget* const budget = MemoryBudget::Open(32 << 20, &pool);
  {
    ASSERT_OK_AND_ASSIGN(Value list, NewList(DType::kI32, budget, INT64_MAX));
    EXPECT_OK(ListPush(list, Counting({3}), budget));
  }
  // That refusal is not to blame for one by the run's own limit.
  EXPECT_FALSE(budget->TryCharge(33 << 20));
  EXPECT_FALSE(budget->was_crowded_out());
  budget->Close();
}

TEST(BudgetTest, CreditServesItsThreadAndNeverCausesARefusal) {
  constexpr int64_t kLimit = 1 << 20;
  MemoryBudget* const budget = MemoryBudget::Open(kLimit);
  ASSERT_TRUE(budget->TryCharge(8000));
  budget->Release(8000);
  budget->SpreadOver(4);
  for (int round = 0; round < 3; ++round) {
    for (size_t slot = 0; slot < 4; ++slot) {
      SetThisThreadSlot(slot);
      ASSERT_TRUE(budget->TryCharge(1000));
      budget->Release(1000);
    }
    EXPECT_EQ(budget->used(), 4000);
  }
  EXPECT_TRUE(budget->TryCharge(kLimit));
  EXPECT_FALSE(budget->TryCharge(1));
  // What outlives the run frees the budget.
  budget->Close();
  budget->Release(kLimit);
  SetThisThreadSlot(0);
}

TEST(BudgetTest, ThreadsThatOnlyFreeAtMostDoubleThePeak) {
  MemoryBudget* const budget = MemoryBudget::Open(int64_t{1} << 40);
  budget->SpreadOver(8);
  ASSERT_TRUE(budget->TryCharge(99'000));
  for (size_t row = 0; row < 10'000; ++row) {
    SetThisThreadSlot(0);
    ASSERT_TRUE(budget->TryCharge(1000));
    SetThisThreadSlot(1 + row % 7);
    budget->Release(1000);
  }
  EXPECT_LE(budget->peak(), 2 * 100'000);
  budget->Close();
  budget->Release(99'000);
  SetThisThreadSlot(0);
}

// Lists that share storage change at random, each beside a vector.
TEST_F(ListTest, BehavesAsAVectorOfValues) {
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
  const auto below = [&](size_t limit) {
    return static_cast<int32_t>(random() % limit);
  };
  const Shape shapes[] = {{}, {3}, {0}, {2, 2}, {5000}};
  for (int trial = 0; trial < 300; ++trial) {
    const Shape& usual = shapes[below(std::size(shapes))];
    Value lists[2];
    std::vector<Value> models[2];
    for (Value& list : lists) list = *NewList(DType::kI32, budget_, below(3));
    for (int step = 0; step < 20; ++step) {
      const int side = below(2);
      Value& list = lists[side];
      std::vector<Value>& model = models[side];
      const Shape& shape = below(10) == 0 ? shapes[below(4)] : usual;
      const int32_t first = below(1000);
      const int32_t count = below(4);
      const int32_t choice = below(8);
      if (choice == 0) {
        list = lists[1 - side];
        model = models[1 - side];
      } else if (choice == 1) {
        model.resize(below(model.size() + 3));
        ASSERT_OK(ListResize(list, std::ssize(model), budget_));
      } else if (choice == 2 && !model.empty()) {
        const int32_t index = below(model.size());
        model[index] = Counting(shape, first);
        ASSERT_OK(ListSet(list, index, model[index], budget_));
      } else if (choice == 3) {
        const auto row_size = static_cast<int32_t>(shape.num_elements());
        for (int32_t i = 0; i < count; ++i) {
          model.push_back(Counting(shape, first + i * row_size));
        }
        ASSERT_OK(ListPushRows(list, Counting(shape.WithAxis(0, count), first),
                               budget_));
      } else if (choice == 4 && model.size() < 10) {
        model.insert(model.end(), models[1 - side].begin(),
                     models[1 - side].end());
        ASSERT_OK(ListPushAll(list, lists[1 - side], budget_));
      } else {
        model.push_back(Counting(shape, first));
        ASSERT_OK(ListPush(list, model.back(), budget_));
      }
      for (int i = 0; i < 2; ++i) {
        ASSERT_EQ(ListSize(lists[i]), std::ssize(models[i]));
        for (int64_t k = 0; k < ListSize(lists[i]); ++k) {
          const Value element = ListGet(lists[i], k, budget_).value();
          ASSERT_TRUE(element.is_none() ? models[i][k].is_none()
                                        : SameBits(element, models[i][k]));
        }
      }
    }
  }
}

}  // namespace

}  // namespace mlrt::internal
