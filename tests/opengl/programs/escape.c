/* Preloaded into glxgears, this presses Escape once the program has looked for events 30 times. */
#include <X11/Xlib.h>
#include <X11/Xutil.h>
#include <X11/keysym.h>

int XPending(Display *display) {
    static int looks;
    return ++looks > 30;
}

int XNextEvent(Display *display, XEvent *event) {
    *event = (XEvent){.xkey = {.type = KeyPress, .display = display}};
    event->xkey.keycode = XKeysymToKeycode(display, XK_Escape);
    return 0;
}
