//! What every handler is given.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::live::Live;
use crate::teach::Teacher;

#[derive(Clone)]
pub struct App {
    pub live: Arc<Live>,
    pub teacher: Arc<Teacher>,
    pub sockets: Arc<Semaphore>,
    /// Uploads take turns, so that only one is in memory.
    pub upload: Arc<Semaphore>,
}
