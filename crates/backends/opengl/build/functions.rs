//! Which functions are hooked, and where their arguments lie.

use regex_lite::Regex;
use roxmltree::{Document, Node};
use std::collections::BTreeMap;
use std::fmt::Write;

const VENDORS: &str =
    "AMD|ANGLE|APPLE|ARB|ATI|EXT|IBM|IMG|KHR|MESA|NOK|NV|OES|OML|OVR|SGI|SGIS|SGIX|SUN";

/// Each `Role` with the names that have it, less their vendor. The first that matches counts.
const ROLES: &[(&str, &str)] = &[
    ("Window(GetProcAddress)", "(glX|egl)GetProcAddress"),
    ("Window(CreateContext)", "(glX|egl)Create(New)?Context(Attribs|WithConfig)?"),
    ("Window(MakeCurrent)", "(glX|egl)Make(Context)?Current(Read)?|eglReleaseThread"),
    ("Window(DestroyContext)", "(glX|egl)DestroyContext"),
    ("Window(Terminate)", "eglTerminate"),
    ("Window(DestroySurface)", "eglDestroySurface|glXDestroy(Window|Pbuffer|Pixmap)"),
    ("Window(Swap)", "(glX|egl)SwapBuffers.*"),
    ("Window(SwapInterval)", "(glX|egl)SwapInterval"),
    ("Work(Draw)", "glDraw(Range)?(Arrays|Elements|ElementArray)(Instanced)?(Base.*)?"),
    ("Work(MultiDraw)", "glMulti(Mode)?Draw(Range)?(Arrays|Elements|ElementArray)(BaseVertex)?"),
    (
        "Work(OtherDraw)",
        "gl(Multi)?Draw(Arrays|Elements|Mesh|TransformFeedback|Commands|Tex|Pixels|VkImage).*",
    ),
    ("Work(OtherDraw)", "gl(Rect[dfisx]v?|EvalMesh[12]|Bitmap|CopyPixels|CallCommandList)"),
    ("Work(OtherDraw)", "gl(Stencil|Cover|StencilThenCover)(Fill|Stroke)Path(Instanced)?"),
    ("Work(Begin)", "glBegin"),
    ("Work(End)", "glEnd"),
    ("Work(CallList)", "glCallLists?"),
    ("Work(Dispatch)", "glDispatchCompute.*"),
    ("Work(Clear)", "glClear((Buffer|NamedFramebuffer)(u?iv|fv|fi))?"),
    ("Work(Fill)", "glClear(Tex(Sub)?Image|(Named)?Buffer(Sub)?Data)"),
    ("Work(Copy)", "gl(Blit(Named)?Framebuffer|Generate(Texture|MultiTex)?Mipmap)"),
    (
        "Work(Copy)",
        "gl(Named)?Copy((Named)?Buffer|Image)SubData|glCopy(Multi)?Tex(ture)?SubImage[123]D",
    ),
    ("Work(CopyTexImage)", "glCopy(Multi)?Tex(ture)?Image[12]D"),
    ("Work(Upload)", "gl(Compressed)?(Multi)?Tex(ture)?SubImage[123]D|gl(Named)?BufferSubData"),
    ("Work(TexImage)", "gl(Compressed)?(Multi)?Tex(ture)?Image[123]D(Multisample(Coverage)?)?"),
    ("Work(TexStorage)", "glTex(ture)?Storage[123]D(Multisample)?"),
    ("Work(BufferData)", "gl(Named)?Buffer(Data|Storage)"),
    ("Work(RenderbufferStorage)", "gl(Named)?RenderbufferStorage.*"),
    ("Work(ReadPixels)", "glReadn?Pixels|glGetn?(Compressed)?(Multi)?Tex(ture)?(Sub)?Image"),
    ("Work(ReadBuffer)", "glGet(Named)?BufferSubData"),
    ("Sync(Flush)", "glFlush|glFenceSync|glSetFence|eglCreate(Fence)?Sync"),
    ("Sync(Finish)", "glFinish(Fence|Object)?|glXWaitGL|eglWait(GL|Client)"),
    ("Sync(ClientWait)", "(gl|egl)ClientWaitSync"),
    ("Sync(Map)", "glMap(Named)?Buffer(Range)?"),
    ("Sync(QueryResult)", "glGetQueryObjectu?i(64)?v"),
    ("Sync(UseQuery)", "gl(BeginQuery(Indexed)?|QueryCounter|IsQuery)"),
    ("Sync(DeleteQueries)", "glDeleteQueries"),
    ("Sync(Get)", "glGet(Boolean|Integer|Integer64|Float)v"),
    ("Sync(Error)", "glGetError"),
    ("Sync(ResetStatus)", "glGetGraphicsResetStatus"),
    ("State(BindFramebuffer)", "glBindFramebuffer"),
    ("State(Attach)", "gl(Named)?Framebuffer(Texture.*|Renderbuffer)"),
    ("State(DeleteFramebuffers)", "glDeleteFramebuffers"),
    ("State(Viewport)", "glViewport"),
    ("State(ViewportFloats)", "glViewportIndexedf"),
    ("State(ViewportArray)", "glViewport(Indexedfv|Arrayv)"),
    ("State(PushAttributes)", "glPushAttrib"),
    ("State(PopAttributes)", "glPopAttrib"),
    ("State(UseProgram)", "glUseProgram(Object)?"),
    ("State(BindPipeline)", "glBindProgramPipeline"),
    ("State(PushGroup)", "glPush(DebugGroup|GroupMarker)"),
    ("State(PopGroup)", "glPop(DebugGroup|GroupMarker)"),
    ("State(NewList)", "glNewList"),
    ("State(EndList)", "glEndList"),
    ("Object(CreateShader)", "glCreateShader(Object)?"),
    ("Object(CreateProgram)", "glCreateProgram(Object)?"),
    ("Object(CreateShaderProgram)", "glCreateShaderProgramv"),
    ("Object(ShaderSource)", "glShaderSource"),
    ("Object(ShaderBinary)", "glShaderBinary"),
    ("Object(Compile)", "gl(CompileShader(Include)?|SpecializeShader|ProgramString)"),
    ("Object(Status)", "glGet(Shader|Program|ObjectParameter)iv"),
    ("Object(AttachShader)", "glAttach(Shader|Object)"),
    ("Object(DetachShader)", "glDetach(Shader|Object)"),
    ("Object(Link)", "glLinkProgram"),
    ("Object(ProgramBinary)", "glProgramBinary"),
    ("Object(DeleteProgram)", "glDelete(Shader|Program|Object)"),
    ("Object(UseStages)", "glUseProgramStages"),
    ("Object(DeletePipelines)", "glDeleteProgramPipelines"),
    ("Object(Label)", "glObjectLabel|glLabelObject"),
    ("Object(CreateTextures)", "glCreateTextures"),
    ("Object(DeleteBuffers)", "glDeleteBuffers"),
    ("Object(DeleteTextures)", "glDeleteTextures"),
    ("Object(DeleteRenderbuffers)", "glDeleteRenderbuffers"),
];

/// The arguments whose position differs within a role, each with the registry's names for it.
const PARAMETERS: &[(&str, &[&str])] = &[
    ("Count", &["count"]),
    ("Instances", &["instancecount", "primcount", "drawcount"]),
    ("Target", &["target"]),
    ("Object", &["texture", "buffer", "renderbuffer", "id"]),
    ("Unit", &["texunit"]),
    ("Level", &["level"]),
    ("Levels", &["levels"]),
    ("Samples", &["samples", "colorSamples"]),
    ("InternalFormat", &["internalformat", "internalFormat"]),
    ("Width", &["width"]),
    ("Height", &["height"]),
    ("Depth", &["depth"]),
    ("Format", &["format"]),
    ("Type", &["type"]),
    ("Size", &["size"]),
    ("ImageSize", &["imageSize"]),
    ("Data", &["data", "pixels", "bits", "message", "marker"]),
    ("Length", &["length"]),
    ("Timeout", &["timeout"]),
    ("Interval", &["interval"]),
    ("Drawable", &["drawable", "draw", "surface"]),
    ("Context", &["ctx", "shareList", "share_list", "share_context"]),
];

const FLOATS: [&str; 4] = ["GLfloat", "GLclampf", "GLdouble", "GLclampd"];

pub fn generate(registries: &[Document<'_>]) -> String {
    let compile = |names| Regex::new(&format!("^({names})({VENDORS})?$")).expect("a valid pattern");
    let roles: Vec<_> = ROLES.iter().map(|&(role, names)| (role, compile(names))).collect();
    let (mut entries, mut is_used) = (BTreeMap::new(), vec![false; roles.len()]);
    let prototypes = registries.iter().flat_map(Document::descendants);
    for prototype in prototypes.filter(|node| node.has_tag_name("proto")) {
        let name = child(prototype, "name");
        let Some(role) = roles.iter().position(|(_, names)| names.is_match(name)) else { continue };
        is_used[role] = true;
        // Floating-point arguments travel in registers of their own.
        let parameters = prototype.next_siblings().filter(|node| node.has_tag_name("param"));
        let (floats, words): (Vec<_>, Vec<_>) = parameters.partition(|parameter| {
            let is_pointer =
                parameter.children().any(|it| it.text().is_some_and(|it| it.contains('*')));
            FLOATS.contains(&child(*parameter, "ptype")) && !is_pointer
        });
        let positions = PARAMETERS.iter().map(|(_, names)| {
            words.iter().position(|word| names.contains(&child(*word, "name"))).unwrap_or(255)
        });
        let entry = format!(
            "Function {{ name: {name:?}, role: Role::{}, words: {}, floats: {}, positions: {:?} }}",
            // `Work(Draw)` becomes `Work(Work::Draw)`.
            roles[role].0.split_once('(').map(|(a, b)| format!("{a}({a}::{b}")).unwrap_or_default(),
            words.len(),
            floats.len(),
            Vec::from_iter(positions),
        );
        entries.insert(name, entry);
    }
    assert!(is_used.iter().all(|&it| it), "a pattern matches no function: {is_used:?}");

    let mut text = String::from("#[derive(Clone, Copy)]\npub enum Parameter {\n");
    PARAMETERS.iter().for_each(|(name, _)| _ = writeln!(text, "{name},"));
    _ = writeln!(text, "}}\nconst PARAMETERS: usize = {};", PARAMETERS.len());
    _ = writeln!(text, "pub static FUNCTIONS: [Function; {}] = [", entries.len());
    entries.values().for_each(|entry| _ = writeln!(text, "{entry},"));
    text + "];\n"
}

fn child<'a>(node: Node<'a, '_>, tag: &str) -> &'a str {
    node.children().find(|it| it.has_tag_name(tag)).and_then(|it| it.text()).unwrap_or_default()
}
