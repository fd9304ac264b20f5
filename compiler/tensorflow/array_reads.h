#ifndef MLRT_COMPILER_TENSORFLOW_ARRAY_READS_H_
#define MLRT_COMPILER_TENSORFLOW_ARRAY_READS_H_

#include <map>
#include <optional>
#include <set>
#include <string>

#include "runtime/bytecode/module.h"

namespace mlrt::internal::tensorflow {

// Finds the TensorArrays that must remember which elements were read.
//
// It is an error to write an element after reading it, and by default to read
// it twice. Remembering would tie each iteration of a map to the one before, so
// an array that is read in one place, at indices that cannot repeat, does not.
// Arrays and nodes are named by their paths.
class ArrayReads {
 public:
  // A node in a loop is imported several times, and its last note counts.
  void NoteNew(const std::string& array) { arrays_.erase(array); }
  // With `index`, the node's indices differ only if that is a loop's counter.
  void NoteRead(const std::string& array, const std::string& node,
                std::optional<ValueId> index) {
    arrays_[array].indices[node] = index;
  }
  void NoteRepeatedRead(const std::string& array) {
    arrays_[array].may_repeat = true;
  }
  // For an array whose elements may be read any number of times.
  void NoteHarmlessRead(const std::string& array) { arrays_[array]; }
  void NoteWrite(const std::string& array) {
    if (arrays_.contains(array)) NoteRepeatedRead(array);
  }

  // Adds those arrays to `found`, once `function` is complete.
  void FindRemembering(const Function& function,
                       std::set<std::string>& found) const;

 private:
  struct Reads {
    std::map<std::string, std::optional<ValueId>> indices;  // By node.
    bool may_repeat = false;
  };

  std::map<std::string, Reads> arrays_;
};

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_ARRAY_READS_H_
