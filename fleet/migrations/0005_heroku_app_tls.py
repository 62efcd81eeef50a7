from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0004_heroku"),
    ]

    operations = [
        migrations.AddField(
            model_name="herokuresource",
            name="app_tls",
            field=models.CharField(
                blank=True,
                choices=[("without", "Without"), ("public", "Public"), ("with_file", "With File")],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="herokuvisitor",
            name="email",
            field=models.EmailField(
                blank=True, help_text="Empty unless Heroku vouched for it.", max_length=254
            ),
        ),
    ]
