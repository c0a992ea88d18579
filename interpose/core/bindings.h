/* Corrects what the loader bound by name alone. */
#ifndef HR_INTERPOSE_BINDINGS_H
#define HR_INTERPOSE_BINDINGS_H

/* For the libraries that have been loaded since the last call. */
void hr_correct_bindings(void);

/* Before a library is opened with RTLD_DEEPBIND. */
void hr_expect_deep_bindings(void);

#endif
