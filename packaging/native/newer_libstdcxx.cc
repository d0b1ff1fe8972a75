// What Azure's libraries need of a libstdc++ that is newer than the wheel's systems have.

#include <exception>
#include <new>

namespace std {

[[noreturn]] void __throw_bad_array_new_length() { throw bad_array_new_length(); }

}  // namespace std

extern "C" [[noreturn]] void __cxa_call_terminate(void* /*exception*/) noexcept {
  std::terminate();
}
