//! The offers in an event. Reading notes where each amount is, so that trimming is a matter of copying.

mod trim;

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use foldhash::quality::FixedState;

pub(crate) use trim::frames;

use super::cursor::{Cursor, Json, Protobuf};
use super::message::{Message, read_name};
use super::parts::read_resource;
use super::schema::{allocation, attribute, event, id, offer, offers, resource, scalar, text};
use super::{Encoding, Error, Result};
use crate::model::{Envelope, Host, Offer, Place, Resource, Role, Scalar};

/// Empty for an event of another type.
pub(super) fn read(encoding: Encoding, record: &Bytes) -> Result<Vec<Arc<Offer>>> {
    let reader = Reader { record, envelope: Arc::default(), role: None, host: Vec::new() };
    match encoding {
        Encoding::Json => reader.event(&mut Json::new(record)),
        Encoding::Protobuf => reader.event(&mut Protobuf::new(record)),
    }
}

struct Reader<'a> {
    record: &'a Bytes,
    /// Set once the end of the event is known.
    envelope: Arc<OnceLock<Envelope>>,
    /// That of the last offer, which the next one usually shares.
    role: Option<Role>,
    host: Vec<u8>,
}

impl<'a> Reader<'a> {
    fn event<C: Cursor<'a>>(mut self, cursor: &mut C) -> Result<Vec<Arc<Offer>>> {
        let mut list = Vec::new();
        let mut envelope = Envelope::default();
        cursor.fields(|cursor| {
            if !cursor.is(event::OFFERS) {
                return Ok(());
            }
            let start = cursor.start();
            let earlier = list.len();
            cursor.fields(|cursor| {
                if cursor.is(offers::OFFERS) {
                    return cursor.elements(|cursor| self.offer(cursor).map(|offer| list.push(offer)));
                }
                if C::ENCODING == Encoding::Protobuf {
                    envelope.others.extend_from_slice(self.span(cursor.start()..cursor.span(0).end));
                }
                Ok(())
            })?;
            envelope.offers = start..cursor.span(start).end;
            if earlier == 0 { Ok(()) } else { Err(Error::WrongType(event::OFFERS.name)) }
        })?;
        if let (Some(first), Some(last)) = (list.first(), list.last()) {
            if C::ENCODING == Encoding::Json {
                envelope.offers = first.origin.span.start..last.origin.span.end;
            }
            _ = self.envelope.set(Envelope { record: self.record.clone(), count: list.len(), ..envelope });
        }
        Ok(list)
    }

    fn offer(&mut self, cursor: &mut impl Cursor<'a>) -> Result<Arc<Offer>> {
        let start = cursor.start();
        let mut offer = Offer::default();
        let mut id = None;
        let mut agent = None;
        let mut hostname = None;
        let mut role = None;
        cursor.fields(|cursor| {
            if cursor.is(offer::RESOURCES) {
                cursor.elements(|cursor| self.resource(cursor, &mut offer))?;
            } else if cursor.is(offer::ATTRIBUTES) {
                cursor.elements(|cursor| self.attribute(cursor))?;
            } else if cursor.is(offer::ID) {
                id = cursor.text_in(id::VALUE)?;
            } else if cursor.is(offer::AGENT_ID) {
                agent = cursor.text_in(id::VALUE)?;
            } else if cursor.is(offer::HOSTNAME) {
                hostname = Some(cursor.text()?);
            } else if cursor.is(offer::ALLOCATION_INFO) {
                role = cursor.text_in(allocation::ROLE)?;
            }
            Ok(())
        })?;
        if self.role.as_ref().map(Role::as_ref) != role.as_deref() {
            self.role = role.as_deref().map(Role::from);
        }
        offer.id = id.as_deref().ok_or(Error::Missing(offer::ID.name))?.into();
        offer.agent = agent.as_deref().ok_or(Error::Missing(offer::AGENT_ID.name))?.into();
        offer.host = Host::named(&hostname.unwrap_or_default(), &mut self.host);
        offer.role = self.role.clone();
        offer.origin.envelope = Some(self.envelope.clone());
        offer.origin.span = cursor.span(start);
        Ok(offer.into())
    }

    fn resource<C: Cursor<'a>>(&self, cursor: &mut C, offer: &mut Offer) -> Result<()> {
        let start = cursor.start();
        let mut name = None;
        let mut amount = None;
        let mut is_special = false;
        cursor.fields(|cursor| {
            if cursor.is(resource::NAME) {
                name = Some(cursor.text()?);
            } else if cursor.is(resource::SCALAR) {
                amount = Some(read_scalar(cursor)?.unwrap_or_default());
            } else if cursor.is(resource::ROLE) {
                is_special |= *cursor.text()? != *Role::DEFAULT.as_bytes();
            } else {
                is_special |= cursor.is(resource::RESERVATIONS)
                    || cursor.is(resource::DISK)
                    || cursor.is(resource::REVOCABLE);
            }
            Ok(())
        })?;
        let span = cursor.span(start);
        let entry = start..span.end;
        let bytes = self.span(span);
        let mut is_extra = true;
        if let Some((amount, place)) = amount {
            let special =
                if is_special { read_resource(&Message::parse(C::ENCODING, bytes)?)? } else { None };
            let mut scalar = special
                .unwrap_or_else(|| Resource::unreserved(read_name(&name.unwrap_or_default()), Scalar::ZERO));
            scalar.amount = Scalar::from_f64(amount);
            is_extra = scalar.role.is_some() || scalar.revocable || scalar.whole_disk;
            offer.resources.push(scalar);
            offer.origin.places.push(Place { entry, amount: place });
        }
        if is_extra {
            // A sum, so that the order of entries does not count.
            offer.extras = offer.extras.wrapping_add(FixedState::default().hash_one(bytes));
        }
        Ok(())
    }

    fn attribute(&mut self, cursor: &mut impl Cursor<'a>) -> Result<()> {
        let mut name = None;
        let mut value = None;
        cursor.fields(|cursor| {
            if cursor.is(attribute::NAME) {
                name = Some(cursor.text()?);
            } else if cursor.is(attribute::TEXT) {
                value = cursor.text_in(text::VALUE)?;
            } else if cursor.is(attribute::SCALAR) {
                value = read_scalar(cursor)?.map(|(number, _)| number.to_string().into_bytes().into());
            }
            Ok(())
        })?;
        Host::add_attribute(&name.unwrap_or_default(), &value.unwrap_or_default(), &mut self.host);
        Ok(())
    }

    fn span(&self, span: Range<usize>) -> &'a [u8] {
        self.record.get(span).unwrap_or_default()
    }
}

/// The number in a Scalar, and where it is.
fn read_scalar<'a>(cursor: &mut impl Cursor<'a>) -> Result<Option<(f64, Range<usize>)>> {
    let mut number = None;
    cursor.fields(|cursor| {
        if cursor.is(scalar::VALUE) {
            let start = cursor.start();
            number = Some((cursor.double()?, cursor.span(start)));
        }
        Ok(())
    })?;
    Ok(number)
}
