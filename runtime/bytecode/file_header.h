// A .mlrt file is this header, the FlatBuffer of format.fbs, and the weights.

#ifndef MLRT_RUNTIME_BYTECODE_FILE_HEADER_H_
#define MLRT_RUNTIME_BYTECODE_FILE_HEADER_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "runtime/base/magic.h"
#include "runtime/bytecode/module.h"
#include "runtime/value/memory.h"

namespace mlrt::internal {

static_assert(std::endian::native == std::endian::little,
              "weights are used as they are stored");

struct FileHeader {
  std::array<char, 8> magic = kFileMagic;
  uint32_t version = kFormatVersion;
  uint32_t checksum = 0;  // CRC32C of all that follows it in the file.
  uint64_t program_size = 0;
  uint64_t file_size = 0;
};
static_assert(sizeof(FileHeader) == 32);

inline constexpr size_t kChecksumStart = offsetof(FileHeader, program_size);

// The first place at or after `offset` where the weights or a tensor may start.
constexpr uint64_t AlignedOffset(uint64_t offset) {
  return (offset + kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BYTECODE_FILE_HEADER_H_
