file(GLOB sources CONFIGURE_DEPENDS *.c)
hr_add_interposer(check SOURCES ${sources}
                  SONAMES libcublasLt.so.13 libcublasLt.so.12 libhipblaslt.so.1 libhipblaslt.so.0)
