#include "runtime/fiber/future.h"

#include <utility>

namespace mlrt::internal {

void Cell::Set(Value payload) {
  value = std::move(payload);
  if (!ready.Set()) delete this;
}

void Cell::Poison() {
  is_poisoned = true;
  Set(Value());
}

void Cell::Release(HeapObject* object) {
  auto* cell = static_cast<Cell*>(object);
  if (!cell->ready.Abandon()) delete cell;
}

}  // namespace mlrt::internal
