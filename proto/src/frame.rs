//! The single messages that begin a stream: two bytes of length, then protobuf.

use std::io::{Error, ErrorKind, Result};

use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub async fn write(stream: &mut (impl AsyncWrite + Unpin), message: &impl Message) -> Result<()> {
    let length = u16::try_from(message.encoded_len()).map_err(|_| Error::other("a stream header is over 64 KiB"))?;
    stream.write_all(&[&length.to_be_bytes()[..], &message.encode_to_vec()].concat()).await?;
    stream.flush().await
}

/// Reads no byte past the message.
pub async fn read<M: Message + Default>(stream: &mut (impl AsyncRead + Unpin)) -> Result<M> {
    let mut encoded = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut encoded).await?;
    M::decode(&encoded[..]).map_err(|error| Error::new(ErrorKind::InvalidData, error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ConsoleAnswer;

    #[tokio::test]
    async fn a_frame_leaves_the_bytes_after_it_and_a_cut_one_fails() {
        let answer = ConsoleAnswer { code: 404, message: "gone".into(), ..Default::default() };
        let mut wire = Vec::new();
        write(&mut wire, &answer).await.unwrap();
        for cut in 0..wire.len() {
            assert!(read::<ConsoleAnswer>(&mut &wire[..cut]).await.is_err());
        }
        wire.extend(b"raw");
        let mut rest = &wire[..];
        assert_eq!(read::<ConsoleAnswer>(&mut rest).await.unwrap(), answer);
        assert_eq!(rest, b"raw");
    }
}
