//! Rewrites SPIR-V compute shaders to time themselves.
