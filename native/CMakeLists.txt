# Run through `node scripts/setup.mjs`, which fetches the headers and has cmake-js supply Node's.
cmake_minimum_required(VERSION 3.16)
project(sinter_native LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

# Off for users, whose newer compiler may warn of more.
option(SINTER_WERROR "Treat warnings as errors" OFF)

# For the tarballs, whose addons must not need a C++ library as new as the compiler's.
option(SINTER_PORTABLE "Link the C++ library statically" OFF)

get_filename_component(HEADERS "${CMAKE_CURRENT_SOURCE_DIR}/../.cache/include" ABSOLUTE)

# Builds FOLDER/*.cc into sinter_FOLDER.node. NVIDIA's libraries and ONNX Runtime are opened at run time, never linked.
function(add_addon folder)
  cmake_parse_arguments(ADDON "" "" "INCLUDE;DEFINE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cc")
  if(NOT sources)
    return()
  endif()
  set(target sinter_${folder})
  add_library(${target} SHARED ${sources})
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX ".node")
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_JS_INC} ${ADDON_INCLUDE})
  target_compile_definitions(${target} PRIVATE
    NAPI_VERSION=8
    NAPI_CPP_EXCEPTIONS
    NODE_ADDON_API_CPP_EXCEPTIONS_ALL
    NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS
    ${ADDON_DEFINE})
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${SINTER_WERROR}>:-Werror>)
  if(WIN32)
    target_compile_definitions(${target} PRIVATE NOMINMAX= WIN32_LEAN_AND_MEAN)
    target_compile_options(${target} PRIVATE -Wa,-mbig-obj)
    target_link_options(${target} PRIVATE -static)
  else()
    # See StayLoaded in common/platform.h.
    target_link_options(${target} PRIVATE "LINKER:-z,nodelete")
    if(SINTER_PORTABLE)
      target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc "LINKER:--exclude-libs,ALL")
    endif()
  endif()
  target_link_options(${target} PRIVATE $<$<CONFIG:Release>:-s>)
  target_link_libraries(${target} PRIVATE ${CMAKE_JS_LIB} ${CMAKE_DL_LIBS} Threads::Threads)
endfunction()

add_addon(cuda
  INCLUDE "${HEADERS}" "${HEADERS}/cccl"
  DEFINE NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING CUDNN_FRONTEND_SKIP_JSON_LIB)

add_addon(ort
  INCLUDE "${HEADERS}/onnxruntime/core/session"
  DEFINE ORT_API_MANUAL_INIT)
