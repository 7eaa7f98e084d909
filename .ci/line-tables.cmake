# The initial cache of CI's main build. Backtraces need only line tables, which compile faster than
# full debugging information.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g1 -DNDEBUG" CACHE STRING "The flags of the default build")
