/* Says that it runs, and then becomes the program in its arguments, if there is one. */
long write(int, const void *, __SIZE_TYPE__);
int execv(const char *, char *const *);
void _exit(int);

int main(int count, char **arguments) {
    write(1, "started\n", 8);
    if (count > 1) execv(arguments[1], arguments + 1);
    _exit(count - 1);
}

#ifdef __i386__
/* This needs the 32-bit C library, but none of the files for building against it. */
__asm__(".globl _start; _start: pop %eax; mov %esp, %edx; and $-16, %esp; sub $8, %esp;"
        "push %edx; push %eax; call main");
#elif defined(BARE)
__asm__(".globl _start; _start: pop %rdi; mov %rsp, %rsi; and $-16, %rsp; call main");
#endif
