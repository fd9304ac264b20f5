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
// Nor does one that is read as tf.scan() reads: one element, and then by a
// loop's counter. Arrays and nodes are named by their paths.
class ArrayReads {
 public:
  // A node in a loop is imported several times, and its last note counts.
  void NoteNew(const std::string& array) { arrays_.erase(array); }
  struct Read {
    bool is_of_one_element = false;
    // In a loop. The node's indices differ only if this is the loop's counter.
    std::optional<ValueId> index;
  };
  void NoteRead(const std::string& array, const std::string& node, Read read) {
    arrays_[array].by_node[node] = read;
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
    std::map<std::string, Read> by_node;
    bool may_repeat = false;
  };

  std::map<std::string, Reads> arrays_;
};

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_ARRAY_READS_H_
