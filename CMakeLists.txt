cmake_minimum_required(VERSION 3.26)
project(maybeset LANGUAGES CXX)

option(MAYBESET_WERROR "Treat compiler warnings as errors" OFF)
option(MAYBESET_IN_PLACE "Put the modules into src/, for development" OFF)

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

# Each file in native/modules is one extension module, maybeset._native.<name>.
file(GLOB module_sources CONFIGURE_DEPENDS native/modules/*.cpp)
foreach(source ${module_sources})
  cmake_path(GET source STEM name)
  Python_add_library(${name} MODULE WITH_SOABI ${source})
  target_link_libraries(${name} PRIVATE binding)
  if(MAYBESET_IN_PLACE)
    set_target_properties(${name} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/src/maybeset/_native)
  endif()
  install(TARGETS ${name} DESTINATION maybeset/_native)
endforeach()
