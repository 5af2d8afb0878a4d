//! Talking to a guest that echoes.

use futures::{SinkExt, StreamExt};
use nave_common::console::Socket;
use tokio_tungstenite::tungstenite::Message;

/// Sends a few bytes and checks that the same come back.
pub async fn echo(socket: &mut Socket, bytes: &'static [u8]) {
    socket.send(Message::binary(bytes)).await.unwrap();
    let mut answer = Vec::new();
    while answer.len() < bytes.len() {
        if let Message::Binary(part) =
            tokio::time::timeout(crate::PATIENCE, socket.next()).await.unwrap().expect("the console closed").unwrap()
        {
            answer.extend(part);
        }
    }
    assert_eq!(answer, bytes);
}

/// Reads until the console closes, and gives the code and the reason of its Close frame.
pub async fn closing(mut socket: Socket) -> (u16, String) {
    let reading = async {
        loop {
            if let Message::Close(frame) = socket.next().await.expect("no Close frame").expect("no Close frame") {
                return frame.map(|frame| (frame.code.into(), frame.reason.to_string())).expect("no reason");
            }
        }
    };
    tokio::time::timeout(crate::PATIENCE, reading).await.expect("the console stays open")
}
