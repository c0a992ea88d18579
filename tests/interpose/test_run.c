#include "rig.h"

int main(void) { return run_form_tests() + run_guest_tests(); }
