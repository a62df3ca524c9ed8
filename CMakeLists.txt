cmake_minimum_required(VERSION 3.21...4.1)
project(loocore LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(OpenMP COMPONENTS C)

if(NOT CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "loocore needs the vector types of GCC or Clang (on Windows: clang-cl)")
endif()

# The kernels are compiled once for each instruction set, and loocore.native picks one at import.
set(flags_baseline "")
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512vl -mavx512bw -mprefer-vector-width=512)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(all_sets baseline avx2 avx512)
else()
  set(all_sets baseline)
endif()
set(LOOCORE_INSTRUCTION_SETS "${all_sets}" CACHE STRING "Instruction sets to compile the kernels for")

set(directives boundscheck=False,wraparound=False,cdivision=True,initializedcheck=False,auto_pickle=False,binding=False)
set(optimisation -O3)
option(LOOCORE_SANITIZE "Check bounds, addresses and undefined behaviour at run time" OFF)
if(LOOCORE_SANITIZE)
  add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
  string(REPLACE boundscheck=False boundscheck=True directives ${directives})
  set(optimisation -O1)
endif()

# pyx/ holds the package loocore.native. Cython finds declarations by their full names, so stage it as that.
set(staged ${CMAKE_CURRENT_BINARY_DIR}/staged)
file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/pyx CONFIGURE_DEPENDS pyx/*.pyx pyx/*.pxd)
file(CONFIGURE OUTPUT ${staged}/loocore/__init__.py CONTENT "")
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  configure_file(pyx/${source} ${staged}/loocore/native/${source} COPYONLY)
  file(CONFIGURE OUTPUT ${staged}/loocore/native/${folder}/__init__.py CONTENT "")
endforeach()
list(FILTER sources INCLUDE REGEX "pyx$")
list(TRANSFORM sources REPLACE ".pyx$" "" OUTPUT_VARIABLE modules)
list(TRANSFORM modules REPLACE "(.+)" "${staged}/loocore/native/\\1.c" OUTPUT_VARIABLE generated)

# One run of Cython serves every instruction set, and redoes only what has changed.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
add_custom_target(cythonize BYPRODUCTS ${generated} WORKING_DIRECTORY ${staged} VERBATIM
                  COMMAND Python::Interpreter -m Cython.Build.Cythonize -3 -q -j ${cores} -X ${directives} "**/*.pyx")

function(add_extension target module destination)
  cmake_path(GET module FILENAME name)
  python_add_library(${target} MODULE ${staged}/loocore/native/${module}.c WITH_SOABI)
  add_dependencies(${target} cythonize)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${destination} DEFINE_SYMBOL "")
  install(TARGETS ${target} DESTINATION ${destination})
endfunction()

add_extension(cpu cpu loocore/native)
list(REMOVE_ITEM modules cpu)

# Every other module is built for each instruction set, under the same name, into that set's folder.
foreach(set IN LISTS LOOCORE_INSTRUCTION_SETS)
  # Never -ffast-math, which changes the whole process, nor -march=native.
  set(flags ${optimisation} -ffp-contract=fast -fno-trapping-math -fno-math-errno -fno-strict-aliasing ${flags_${set}})
  if(MSVC)
    list(TRANSFORM flags PREPEND /clang:)
  endif()
  unset(first)
  foreach(module IN LISTS modules)
    cmake_path(GET module PARENT_PATH folder)
    string(REPLACE / . target ${set}/${module})
    add_extension(${target} ${module} loocore/native/${set}/${folder})
    target_compile_options(${target} PRIVATE ${flags})
    target_include_directories(${target} PRIVATE pyx/common)
    # `cdef inline` must inline, so that constant arguments unroll loops and vectors stay in registers.
    target_compile_definitions(${target} PRIVATE "CYTHON_INLINE=inline __attribute__((always_inline, unused))"
      PY_SSIZE_T_CLEAN= NPY_NO_DEPRECATED_API=NPY_1_25_API_VERSION NPY_TARGET_VERSION=NPY_1_25_API_VERSION)
    target_link_libraries(${target} PRIVATE Python::NumPy $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_C>)
    if(DEFINED first)  # parsing these headers would take longer than most modules do
      target_precompile_headers(${target} REUSE_FROM ${first})
    else()
      set(first ${target})
      target_precompile_headers(${target} PRIVATE <Python.h> pyx/common/simd.h)
    endif()
  endforeach()
endforeach()
