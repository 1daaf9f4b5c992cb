# MPFR ships no CMake package. The build and the installed package both read this file.
if(NOT TARGET lastbit::mpfr)
  find_library(LASTBIT_MPFR_LIBRARY mpfr)
  find_library(LASTBIT_GMP_LIBRARY gmp)
  if(LASTBIT_MPFR_LIBRARY AND LASTBIT_GMP_LIBRARY)
    add_library(lastbit::mpfr INTERFACE IMPORTED GLOBAL)
    target_link_libraries(lastbit::mpfr INTERFACE ${LASTBIT_MPFR_LIBRARY} ${LASTBIT_GMP_LIBRARY})
  endif()
endif()
