#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_replace.h"
#include "compiler/emit/writer.h"
#include "compiler/text/printer.h"
#include "runtime/bytecode/file_header.h"
#include "runtime/bytecode/format_generated.h"
#include "runtime/bytecode/reader.h"
#include "runtime/bytecode/verifier.h"
#include "tests/support/matchers.h"
#include "tests/support/text.h"

namespace mlrt::internal {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

std::string Compile(std::string_view text) {
  return WriteModule(ParseToy(text).value()).value();
}

absl::StatusOr<Module> Load(const std::string& bytes) {
  const auto copy = std::make_shared<std::string>(bytes);
  MLRT_ASSIGN_OR_RETURN(Module module, ReadModule(*copy, copy, ToyOps()));
  MLRT_RETURN_IF_ERROR(Verify(module));
  return module;
}

// Makes the checksum right again, so that damage reaches the decoder.
std::string Reseal(std::string bytes) {
  const absl::crc32c_t checksum =
      absl::ComputeCrc32c(bytes.substr(kChecksumStart));
  std::memcpy(&bytes[offsetof(FileHeader, checksum)], &checksum,
              sizeof(checksum));
  return bytes;
}

// A file with one function, whose body need not be one that the writer would
// make.
std::string FileWithBody(FlatBufferBuilder& builder,
                         Offset<format::Region> body) {
  const std::vector operations = {builder.CreateString("if")};
  const std::vector functions = {
      format::CreateFunctionDirect(builder, "main", nullptr, body)};
  builder.Finish(format::CreateModuleDirect(builder, &operations, nullptr,
                                            nullptr, nullptr, &functions));
  const FileHeader header{
      .program_size = builder.GetSize(),
      .file_size = AlignedOffset(sizeof(FileHeader) + builder.GetSize())};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof(header));
  bytes.append(reinterpret_cast<const char*>(builder.GetBufferPointer()),
               builder.GetSize());
  bytes.resize(header.file_size);
  return Reseal(bytes);
}

// Each of `depth` levels holds the one below it `width` times.
std::string NestedFile(int depth, int width) {
  FlatBufferBuilder builder;
  Offset<format::Region> region = format::CreateRegion(builder);
  for (int level = 0; level < depth; ++level) {
    const std::vector regions(width, region);
    const std::vector instructions = {format::CreateInstructionDirect(
        builder, 0, nullptr, nullptr, nullptr, nullptr, &regions)};
    region = format::CreateRegionDirect(builder, nullptr, &instructions);
  }
  return FileWithBody(builder, region);
}

TEST(FileTest, KeepsTheWholeProgram) {
  ASSERT_OK_AND_ASSIGN(const Module module, Load(Compile(EveryFeature())));
  EXPECT_EQ(PrintModule(module), PrintModule(ParseToy(EveryFeature()).value()));
  EXPECT_EQ(Compile(PrintModule(module)), Compile(EveryFeature()));
}

TEST(FileTest, SurvivesTextWhateverTheNames) {
  const std::string names[] = {"",  "",    "0", "1",  "x",
                               "x", "x.1", "_", "c0", "\xff\n\""};
  std::mt19937 random(1);
  for (int trial = 0; trial < 50; ++trial) {
    Module module = ParseToy(EveryFeature()).value();
    for (Function& function : module.functions) {
      for (size_t id = function.body.arguments.size();
           id < function.values.size(); ++id) {
        function.values[id].name = names[random() % std::size(names)];
      }
      WalkMutable(function.body, [&](Instruction& instruction) {
        instruction.location = names[random() % std::size(names)];
      });
    }
    const std::string bytes = WriteModule(module).value();
    ASSERT_EQ(Compile(PrintModule(Load(bytes).value())), bytes);
  }
}

TEST(FileTest, DropsUnusedValuesAndStoresEqualConstantsOnce) {
  Module module =
      ParseToy("func @main() { %a = same f32[1000] 1, f32[1000] 1 }").value();
  const std::string bytes = WriteModule(module).value();
  EXPECT_LT(bytes.size(), 5000);
  module.functions[0].AddValue(Type::Scalar(DType::kU8), "unused");
  module.functions[0].AddConstant(Value::OfInts({1, 2, 3}));
  EXPECT_EQ(WriteModule(module).value(), bytes);
}

TEST(FileTest, KeepsTheDeepestRegions) {
  std::string text = "func @main() {";
  for (int i = 0; i < kMaxRegionDepth; ++i) text += "if true {";
  EXPECT_OK(Load(Compile(text + "%a = same 1 {count = 1}" +
                         std::string(kMaxRegionDepth + 1, '}'))));
}

TEST(FileTest, MapsAlignedWeightsThatOutliveTheModule) {
  const std::string path = testing::TempDir() + "/weights.mlrt";
  ASSERT_OK(WriteModuleFile(ParseToy(EveryFeature()).value(), path));
  const Value state =
      ReadModuleFile(path, ToyOps()).value().variables[1].initial;
  EXPECT_TRUE(state.is_external());
  EXPECT_EQ(reinterpret_cast<uintptr_t>(state.data()) % kAlignment, 0);
  // Replacing the file leaves the mapped one alone.
  ASSERT_OK(WriteModuleFile(ParseToy("func @main() {}").value(), path));
  EXPECT_EQ(state.data<float>()[1], 1);
  EXPECT_THAT(ReadModuleFile(path + ".gone", ToyOps()),
              FailsWith("No such file"));
  EXPECT_THAT(ReadModuleFile(testing::TempDir(), ToyOps()),
              FailsWith("not a regular file"));
}

TEST(FileTest, SaysWhatIsWrongWithAFile) {
  const std::string bytes = Compile(EveryFeature());
  EXPECT_THAT(Load(""), FailsWith("not a .mlrt file"));
  EXPECT_THAT(Load("func @main() {}"), FailsWith("not a .mlrt file"));
  EXPECT_THAT(Load("version https://git-lfs.github.com/spec/v1\n"),
              FailsWith("Git LFS pointer"));
  for (const auto& [from, to] :
       {std::pair<const char*, const char*>("\r\n", "\n"),
        {"\n", "\r\n"},
        {"\x89", "\uFFFD"}}) {
    EXPECT_THAT(Load(absl::StrReplaceAll(bytes, {{from, to}})),
                FailsWith("copied as text"));
  }
  EXPECT_THAT(Load(bytes + "x"), FailsWith("1 byte(s) follow its end"));
  for (size_t size = 1; size < bytes.size(); ++size) {
    ASSERT_THAT(Load(bytes.substr(0, size)), FailsWith("truncated"));
  }
  for (size_t at = sizeof(FileHeader); at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 4;
    ASSERT_THAT(Load(damaged),
                FailsWith("corrupt: its checksum does not match"));
  }
  std::string newer = bytes;
  ++newer[offsetof(FileHeader, version)];
  EXPECT_THAT(Load(newer), FailsWith("format version 3, which is newer"));
  EXPECT_THAT(ReadModule(bytes, nullptr, OpRegistry()),
              FailsWith("lacks: same, pair"));
  std::string bools = Compile("func @main() { %a = same [true, false] }");
  bools.back() = 2;
  EXPECT_THAT(Load(Reseal(bools)), FailsWith("a bool is neither 0 nor 1"));
}

TEST(FileTest, RefusesWhatWouldUnfoldOrOverflow) {
  EXPECT_OK(ReadModule(NestedFile(40, 1), nullptr, ToyOps()));
  EXPECT_THAT(Load(NestedFile(40, 2)), FailsWith("shares its parts"));
  EXPECT_THAT(Load(NestedFile(100000, 1)), FailsWith("nests too deeply"));

  FlatBufferBuilder builder;
  const std::string location(100000, 'x');
  const std::vector instructions(
      1000, format::CreateInstructionDirect(builder, 0, location.c_str()));
  EXPECT_THAT(Load(FileWithBody(builder, format::CreateRegionDirect(
                                             builder, nullptr, &instructions))),
              FailsWith("overlap"));
}

TEST(FileTest, DamageBehindTheChecksumIsRefusedOrHarmless) {
  const std::string bytes = Compile(EveryFeature());
  for (size_t at = kChecksumStart; at < bytes.size(); ++at) {
    for (const int change : {1, -1, 0x80}) {
      std::string damaged = bytes;
      damaged[at] = static_cast<char>(damaged[at] + change);
      const absl::StatusOr<Module> module = Load(Reseal(damaged));
      if (!module.ok()) continue;
      ASSERT_OK_AND_ASSIGN(const Module parsed, ParseToy(PrintModule(*module)));
      ASSERT_TRUE(WriteModule(parsed) == WriteModule(*module)) << "byte " << at;
    }
  }
}

}  // namespace

}  // namespace mlrt::internal
