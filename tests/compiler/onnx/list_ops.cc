// Prints the supported ONNX ops, one a line.

#include <cstdio>
#include <string>

#include "compiler/onnx/importer.h"

int main() {
  for (const std::string& op : mlrt::internal::SupportedOnnxOps()) {
    std::puts(op.c_str());
  }
}
