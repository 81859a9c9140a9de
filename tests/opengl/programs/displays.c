/* Closes each X display with its context still current. */
#define GLX_GLXEXT_PROTOTYPES
#include <GL/glx.h>
#include <stdio.h>

int main(void) {
    for (int round = 0; round < 3; round++) {
        Display *display = XOpenDisplay(NULL);
        int count, core[] = {GLX_CONTEXT_MAJOR_VERSION_ARB, 3, GLX_CONTEXT_MINOR_VERSION_ARB, 3, 0};
        int size[] = {GLX_PBUFFER_WIDTH, 16, GLX_PBUFFER_HEIGHT, 16, 0};
        int wanted[] = {GLX_DRAWABLE_TYPE, GLX_PBUFFER_BIT, 0};
        GLXFBConfig config = *glXChooseFBConfig(display, 0, wanted, &count);
        GLXPbuffer target = glXCreatePbuffer(display, config, size);
        GLXContext context = glXCreateContextAttribsARB(display, config, NULL, True, core);
        glXMakeContextCurrent(display, target, target, context);
        glClear(GL_COLOR_BUFFER_BIT), glFlush();
        printf("error %#x\n", glGetError());
        if (round) glXDestroyContext(display, context);
        XCloseDisplay(display);
    }
}
