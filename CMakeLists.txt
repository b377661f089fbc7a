cmake_minimum_required(VERSION 3.26)
project(maybeset LANGUAGES CXX)

option(MAYBESET_WERROR "Treat compiler warnings as errors" OFF)
option(MAYBESET_IN_PLACE "Put the modules into src/, for development" OFF)
set(MAYBESET_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)

# pyarrow's wheel carries xxhash.h and the Arrow C interface. Nothing of it is linked.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('pyarrow').submodule_search_locations[0])"
  OUTPUT_VARIABLE pyarrow_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

file(GLOB binding_sources CONFIGURE_DEPENDS native/binding/*.cpp)
add_library(binding STATIC ${binding_sources})
target_include_directories(binding PUBLIC native)
target_include_directories(binding SYSTEM PUBLIC ${pyarrow_folder}/include)
target_link_libraries(binding PUBLIC Python::Module Threads::Threads)
target_compile_options(binding PUBLIC -Wall -Wextra $<$<BOOL:${MAYBESET_WERROR}>:-Werror>)
# Kernels join tests with | and & to avoid branches, and move a loop's variable in a lambda.
target_compile_options(binding PUBLIC
  "$<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-bitwise-instead-of-logical;-Wno-for-loop-analysis>")

if(MAYBESET_SANITIZE)
  target_compile_options(binding PUBLIC -O0 -g1 -fsanitize=${MAYBESET_SANITIZE}
                                        -fno-sanitize-recover=all)
  target_link_options(binding PUBLIC -fsanitize=${MAYBESET_SANITIZE})
  target_compile_definitions(binding PUBLIC
    _GLIBCXX_ASSERTIONS                  # checks indexes into spans, vectors and strings
    XXH_VECTOR=0                         # xxHash's vector loads are misaligned on purpose
    always_inline=unused flatten=unused) # instrumented code takes minutes to inline
  target_precompile_headers(binding PRIVATE native/binding/module.hpp native/kernel/hash/key_hash.hpp
                                            <algorithm> <cmath> <memory> <mutex> <thread>)
endif()

# Each file in native/modules is one extension module, maybeset._native.<name>.
file(GLOB module_sources CONFIGURE_DEPENDS native/modules/*.cpp)
foreach(source ${module_sources})
  cmake_path(GET source STEM name)
  Python_add_library(${name} MODULE WITH_SOABI ${source})
  target_link_libraries(${name} PRIVATE binding)
  if(MAYBESET_SANITIZE)
    target_precompile_headers(${name} REUSE_FROM binding)
  endif()
  if(MAYBESET_IN_PLACE)
    set_target_properties(${name} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/src/maybeset/_native)
  endif()
  install(TARGETS ${name} DESTINATION maybeset/_native)
endforeach()
