from controlplane.accounts.models import Membership, User

PASSWORD = "a quiet changeover"


def make_user(email, team=None, role=None, **fields):
    user = User(email=email, **fields)
    user.set_password(PASSWORD)
    user.save()
    if team:
        Membership.objects.create(team=team, user=user, role=role)
    return user
