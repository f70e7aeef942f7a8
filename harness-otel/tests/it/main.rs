//! Scripted models, exported to receivers on loopback.

mod collector;
mod delivery;
mod receiver;
mod scene;
mod spans;
