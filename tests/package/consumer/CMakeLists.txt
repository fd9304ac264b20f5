# A host's project, built against the installed tarball.
cmake_minimum_required(VERSION 3.16)
project(consumer C CXX)

find_package(mlrt 0.1 REQUIRED)

add_executable(cpp_host cpp_host.cc)
target_link_libraries(cpp_host PRIVATE mlrt::compiler)

add_executable(c_host c_host.c)
target_link_libraries(c_host PRIVATE mlrt::mlrt_c)

add_executable(cxx11_host cxx11_host.cc)
set_target_properties(cxx11_host PROPERTIES CXX_STANDARD 11)
target_link_libraries(cxx11_host PRIVATE mlrt::compiler_c)

if(LINK_BOTH)
  target_link_libraries(c_host PRIVATE mlrt::compiler)
endif()
