//! Compiles and runs the code in the README and the manual.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
