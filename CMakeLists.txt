cmake_minimum_required(VERSION 3.21...4.1)
project(loocore LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(Cython MODULE REQUIRED)
find_package(OpenMP COMPONENTS C)
include(UseCython)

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

set(kernels pyx/kernels.pyx)
option(LOOCORE_SANITIZE "Check bounds, addresses and undefined behaviour at run time" OFF)
if(LOOCORE_SANITIZE)
  add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
  # A directive in the file beats one on Cython's command line, so compile an edited copy.
  file(READ ${kernels} text)
  string(REPLACE "boundscheck=False" "boundscheck=True" text "${text}")
  set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels.pyx)
  file(WRITE ${kernels} "${text}")
endif()

function(add_extension name source)
  cython_transpile(${source} LANGUAGE C MODULE_NAME loocore.native.${name}
                   CYTHON_ARGS -I ${CMAKE_CURRENT_SOURCE_DIR}/pyx
                   OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${name}.c OUTPUT_VARIABLE generated)
  python_add_library(${name} MODULE ${generated} WITH_SOABI)
  target_include_directories(${name} PRIVATE pyx)
  install(TARGETS ${name} DESTINATION loocore/native)
endfunction()

add_extension(_cpu pyx/cpu.pyx)

foreach(set IN LISTS LOOCORE_INSTRUCTION_SETS)
  add_extension(_${set} ${kernels})
  # Never -ffast-math, which changes the whole process, nor -march=native.
  set(flags $<IF:$<BOOL:${LOOCORE_SANITIZE}>,-O1,-O3>
            -ffp-contract=fast -fno-trapping-math -fno-math-errno -fno-strict-aliasing ${flags_${set}})
  if(MSVC)
    list(TRANSFORM flags PREPEND /clang:)
  endif()
  target_compile_options(_${set} PRIVATE ${flags})
  # `cdef inline` must inline, so that constant arguments unroll loops and vectors stay in registers.
  target_compile_definitions(_${set} PRIVATE "CYTHON_INLINE=inline __attribute__((always_inline, unused))"
                                             NPY_NO_DEPRECATED_API=NPY_1_25_API_VERSION NPY_TARGET_VERSION=NPY_1_25_API_VERSION)
  target_link_libraries(_${set} PRIVATE Python::NumPy $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_C>)
endforeach()
