# What the build does differently for each system. It sets `system`, the name of the system's folders of sources;
# `system_libraries`, which pkg-config knows as `system_link_flags`; and `system_stand_ins`, the sources of what its C
# library lacks. It defines hr_system_sources().
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
add_compile_definitions(_GNU_SOURCE)

if(MINGW)
  set(system windows)
  set(system_libraries advapi32 bcrypt ntdll)
  set(system_link_flags "-ladvapi32 -lbcrypt -lntdll")
  add_compile_definitions(_WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN __USE_MINGW_ANSI_STDIO=1 _FILE_OFFSET_BITS=64)
  include_directories(SYSTEM ${PROJECT_SOURCE_DIR}/compat/windows)
  file(GLOB system_stand_ins CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/compat/windows/*.c)
  # GCC keeps AVX values on a stack that Windows aligns to 16 bytes only (GCC bug 54412).
  add_compile_options($<$<C_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
  # -static: no program or DLL needs a DLL of the compiler's beside it.
  add_link_options(-static LINKER:--stack,8388608)
elseif(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(system linux)
  set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)
  set(system_link_flags "-pthread -ldl -lm")
else()
  message(FATAL_ERROR "headrace builds for Linux, and for Windows with mingw-w64")
endif()

# hr_system_sources(OUT FOLDER) lists the C files in and below FOLDER, but for those in another system's folder.
function(hr_system_sources out folder)
  set(others linux windows)
  list(REMOVE_ITEM others ${system})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "(^|/)${others}/")
  set(${out} ${sources} PARENT_SCOPE)
endfunction()
