//! Talking to a guest that echoes.

use futures::{SinkExt, StreamExt};
use nave_common::console::Socket;
use tokio_tungstenite::tungstenite::Message;

/// Sends a few bytes and checks that the same come back.
pub async fn echo(socket: &mut Socket, bytes: &'static [u8]) {
    socket.send(Message::binary(bytes)).await.unwrap();
    let mut answer = Vec::new();
    while answer.len() < bytes.len() {
        if let Message::Binary(part) = socket.next().await.expect("the console closed").unwrap() {
            answer.extend(part);
        }
    }
    assert_eq!(answer, bytes);
}
