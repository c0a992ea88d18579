/* The library stops using a driver once the process exits, and cancels the copies under way. But the program's own exit
 * handlers may still copy, and that the driver answers them shows that it is still there. */
#ifndef HR_INTERPOSE_RUN_EXIT_H
#define HR_INTERPOSE_RUN_EXIT_H

/* After each of the library's drivers has started. */
void hr_watch_exiting_thread(void);

/* Round a routed copy. They do nothing but on the thread that runs the exit handlers. */
void hr_suspend_exit(void);
void hr_resume_exit(void);

#endif
