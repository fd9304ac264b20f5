// A C++ host that keeps its own standard and Abseil, by using only the C API.

#include <cstdio>

#include "mlrt/c/mlrt.h"

int main() { std::printf("mlrt %s, C++ %ld\n", mlrt_version(), __cplusplus); }
