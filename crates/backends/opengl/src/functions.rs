//! The functions that are hooked. The build script takes them from the Khronos registry.

include!(concat!(env!("OUT_DIR"), "/functions.rs"));

/// A function of OpenGL, GLX or EGL.
pub struct Function {
    pub name: &'static str,
    pub role: Role,
    /// How many of its arguments are integers or pointers, and how many are not.
    pub words: u8,
    pub floats: u8,
    /// The position of each [`Parameter`] among the words, or more than `words`.
    positions: [u8; PARAMETERS],
}

impl Function {
    pub fn named(name: &[u8]) -> Option<&'static Self> {
        FUNCTIONS.binary_search_by_key(&name, |it| it.name.as_bytes()).ok().map(|at| &FUNCTIONS[at])
    }

    #[inline]
    pub fn position(&self, parameter: Parameter) -> Option<usize> {
        Some(self.positions[parameter as usize]).filter(|&at| at < self.words).map(usize::from)
    }

    pub fn is_egl(&self) -> bool {
        self.name.starts_with("egl")
    }
}

/// What a function does. Each group has a module in `hooks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Window(Window),
    Work(Work),
    Sync(Sync),
    State(State),
    Object(Object),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    GetProcAddress,
    CreateContext,
    MakeCurrent,
    DestroyContext,
    Terminate,
    DestroySurface,
    Swap,
    SwapInterval,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Draw,
    MultiDraw,
    /// One whose size its arguments do not give.
    OtherDraw,
    Begin,
    End,
    CallList,
    Dispatch,
    /// Of the framebuffer.
    Clear,
    /// Of a texture or buffer.
    Fill,
    Copy,
    CopyTexImage,
    Upload,
    TexImage,
    TexStorage,
    BufferData,
    RenderbufferStorage,
    ReadPixels,
    ReadBuffer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sync {
    Flush,
    Finish,
    ClientWait,
    Map,
    QueryResult,
    UseQuery,
    DeleteQueries,
    Get,
    Error,
    ResetStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    BindFramebuffer,
    Attach,
    DeleteFramebuffers,
    Viewport,
    ViewportFloats,
    ViewportArray,
    PushAttributes,
    PopAttributes,
    UseProgram,
    BindPipeline,
    PushGroup,
    PopGroup,
    NewList,
    EndList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object {
    CreateShader,
    CreateProgram,
    CreateShaderProgram,
    ShaderSource,
    ShaderBinary,
    Compile,
    Status,
    AttachShader,
    DetachShader,
    Link,
    ProgramBinary,
    DeleteProgram,
    UseStages,
    DeletePipelines,
    Label,
    CreateTextures,
    DeleteBuffers,
    DeleteTextures,
    DeleteRenderbuffers,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_draw_is_hooked_and_nothing_that_only_sounds_like_one() {
        let role = |name: &str| Function::named(name.as_bytes()).map(|it| it.role);
        for name in ["glDrawElementsInstancedBaseVertexOES", "glDrawRangeElementsEXT"] {
            assert_eq!(role(name), Some(Role::Work(Work::Draw)), "{name}");
        }
        for name in ["glMultiDrawElementsIndirectCountARB", "glDrawMeshTasksNV", "glRectf"] {
            assert_eq!(role(name), Some(Role::Work(Work::OtherDraw)), "{name}");
        }
        for name in ["glDrawBuffers", "glClearColor", "glBeginTransformFeedback", "glNoSuchCall"] {
            assert_eq!(role(name), None, "{name}");
        }
    }

    #[test]
    fn floats_take_no_position_among_the_words() {
        let clear = Function::named(b"glClearBufferfi").unwrap();
        assert_eq!((clear.words, clear.floats), (3, 1));
        let rectangle = Function::named(b"glRectfv").unwrap();
        assert_eq!((rectangle.words, rectangle.floats), (2, 0));
    }
}
