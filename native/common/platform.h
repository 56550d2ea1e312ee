// All that the addons ask of the operating system. Text is UTF-8 on every platform.

#pragma once

#ifdef _WIN32
#include <windows.h>
// It needs the one above.
#include <tlhelp32.h>
#else
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>

namespace sinter::platform {

#ifdef _WIN32

#define SINTER_EXPORT extern "C" __declspec(dllexport)

using Library = HMODULE;
using Path = std::wstring;
constexpr const char* kOnnxRuntime = "onnxruntime.dll";

inline Path PathOf(const std::string& text) {
  int size = static_cast<int>(text.size());
  Path path(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, nullptr, 0), L'\0');
  MultiByteToWideChar(CP_UTF8, 0, text.data(), size, path.data(), static_cast<int>(path.size()));
  return path;
}

// The same file, for code that fails on characters outside the system's code page. Most volumes keep a short ASCII
// name.
inline Path AsciiPathOf(const std::string& text) {
  Path path = PathOf(text);
  // Each character took one byte, so all are ASCII.
  if (path.size() == text.size()) return path;
  Path shortened(GetShortPathNameW(path.c_str(), nullptr, 0), L'\0');
  shortened.resize(GetShortPathNameW(path.c_str(), shortened.data(), static_cast<DWORD>(shortened.size())));
  return shortened.empty() ? path : shortened;
}

// A bare name is looked for among the system's libraries, and never in the current folder.
inline Library Load(const std::string& path) {
  bool bare = path.find_first_of("\\/") == std::string::npos;
  DWORD search = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (bare ? 0 : LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR);
  DWORD mode = 0;
  // Otherwise a damaged file opens a dialog.
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  Library library = LoadLibraryExW(PathOf(path).c_str(), nullptr, search);
  DWORD error = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (library) return library;
  // The system's own words are in the user's language, so callers could not tell them apart.
  const char* cause = error == ERROR_MOD_NOT_FOUND    ? "cannot open it, or a library that it needs"
                      : error == ERROR_BAD_EXE_FORMAT ? "it is damaged, or for another processor"
                                                      : "it does not load";
  throw std::runtime_error(path + ": " + cause + " (Windows error " + std::to_string(error) + ")");
}

inline void Unload(Library library) { FreeLibrary(library); }
inline Library FindLoaded(const char* name) { return GetModuleHandleA(name); }
inline void* SymbolIn(Library library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(library, name));
}
inline void* SymbolInProcess(const char* name) { return SymbolIn(GetModuleHandleW(nullptr), name); }

inline void StayLoaded() {
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(&StayLoaded), &self);
}

// The system lists a process's threads in the order of their creation.
inline bool IsMainThread() {
  std::unique_ptr<void, decltype(&CloseHandle)> threads(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0), CloseHandle);
  THREADENTRY32 entry{};
  entry.dwSize = sizeof entry;
  for (BOOL found = Thread32First(threads.get(), &entry); found; found = Thread32Next(threads.get(), &entry)) {
    if (entry.th32OwnerProcessID == GetCurrentProcessId()) return entry.th32ThreadID == GetCurrentThreadId();
  }
  return false;
}

// Windows ends all other threads before it lets libraries clean up, so there is nothing to guard against.
template <bool (*)()>
void SkipCleanUpUnless() {}
template <bool (*)()>
void GuardExit() {}

// cudnn-frontend asks for CUDA 13's by name, which finds the copy that is loaded.
inline void NameCudart(const std::string&) {}

#else

#define SINTER_EXPORT extern "C" __attribute__((visibility("default")))

using Library = void*;
using Path = std::string;
constexpr const char* kOnnxRuntime = "libonnxruntime.so.1";

inline Path PathOf(const std::string& text) { return text; }
inline Path AsciiPathOf(const std::string& text) { return text; }

inline Library Load(const std::string& path) {
  Library library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library) throw std::runtime_error(dlerror());
  return library;
}

inline void Unload(Library library) { dlclose(library); }
inline Library FindLoaded(const char* name) { return dlopen(name, RTLD_NOW | RTLD_NOLOAD); }
inline void* SymbolIn(Library library, const char* name) { return dlsym(library, name); }
inline void* SymbolInProcess(const char* name) { return dlsym(RTLD_DEFAULT, name); }

// Node unloads an addon with the last worker that used it, while threads and libraries may still point into it. Here
// the linker's `nodelete` has seen to that.
inline void StayLoaded() {}

inline bool IsMainThread() { return syscall(SYS_gettid) == getpid(); }

// At the process's exit, ends it with its status before the libraries' static destructors run, unless `Idle()`.
template <bool (*Idle)()>
void SkipCleanUpUnless() {
  auto leave = [](int status, void*) {
    if (Idle()) return;
    if (auto resetTerminal = reinterpret_cast<int (*)()>(SymbolInProcess("uv_tty_reset_mode"))) resetTerminal();
    std::fflush(nullptr);
    _exit(status);
  };
  on_exit(leave, nullptr);
}

// The same, if the calling thread is the one that exits. The destructors of its variables run before any library's.
template <bool (*Idle)()>
void GuardExit() {
  thread_local struct Guard {
    ~Guard() {
      if (IsMainThread() && !Idle()) SkipCleanUpUnless<Idle>();
    }
  } guard;
}

inline void NameCudart(const std::string& path) {
  setenv("CUDNN_FRONTEND_CUDART_LIB_NAME", path.c_str(), /*overwrite=*/0);
}

#endif

// Starts a thread that nobody joins, and says whether it could.
inline bool StartThread(const char* name, size_t stackBytes, void* (*body)(void*)) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  pthread_t thread;
  bool started = pthread_create(&thread, &attributes, body, nullptr) == 0;
  pthread_attr_destroy(&attributes);
  if (!started) return false;
  pthread_setname_np(thread, name);
  pthread_detach(thread);
  return true;
}

}  // namespace sinter::platform
