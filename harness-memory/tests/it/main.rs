//! The stores, through the public API, on real files and servers and in real processes. Every model is scripted.
#![cfg(feature = "sqlite")]

mod cuts;
mod damage;
mod fixture;
mod shop;
mod store;
mod summaries;

#[cfg(unix)]
mod child;
#[cfg(unix)]
mod disk;
#[cfg(unix)]
mod kills;
#[cfg(unix)]
mod processes;
#[cfg(unix)]
mod subagents;

#[cfg(all(unix, feature = "postgres"))]
mod postgres;

#[cfg(feature = "memory")]
mod memory;
#[cfg(feature = "memory")]
mod place;
#[cfg(feature = "memory")]
mod recall;
#[cfg(feature = "memory")]
mod tasks;

#[cfg(all(unix, feature = "project"))]
mod enforcement;
#[cfg(all(unix, feature = "project"))]
mod map;
#[cfg(all(unix, feature = "project"))]
mod monorepo;
#[cfg(all(unix, feature = "project"))]
mod project;
#[cfg(all(unix, feature = "project"))]
mod rules;
